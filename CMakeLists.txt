cmake_minimum_required(VERSION 3.18)
project(autotune VERSION 0.1.0 LANGUAGES C)

option(AUTOTUNE_TESTS "Build the tests" ON)
option(AUTOTUNE_WERROR "Treat warnings as errors" OFF)
option(AUTOTUNE_FUZZ "Link the fuzz targets; needs Clang" OFF)
set(AUTOTUNE_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -Wvla
                    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>"
                    -Wno-missing-field-initializers
                    -Wno-format-extra-args -Wno-format-truncation -Wno-unknown-warning-option)
if(AUTOTUNE_WERROR)
  add_compile_options(-Werror)
endif()
if(AUTOTUNE_SANITIZE)
  add_compile_options(-fsanitize=${AUTOTUNE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${AUTOTUNE_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED)
include(cmake/find_cuda.cmake)

# By header and library alone. That also works in a folder that scripts/gpu-pack has filled, and
# oneDNN's own CMake package asks for OpenCL's headers, which the CPU does not need.
function(find_dependency name header)
  string(TOUPPER ${name} prefix)
  find_path(${prefix}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${prefix}_LIBRARY ${name} REQUIRED)
  add_library(lib::${name} UNKNOWN IMPORTED)
  set_target_properties(lib::${name} PROPERTIES IMPORTED_LOCATION ${${prefix}_LIBRARY}
                        INTERFACE_INCLUDE_DIRECTORIES ${${prefix}_INCLUDE_DIR})
endfunction()
find_dependency(sqlite3 sqlite3.h)
find_dependency(jansson jansson.h)
find_dependency(xxhash xxhash.h)
find_dependency(z zlib.h)
find_dependency(dnnl dnnl.h)

add_library(internal INTERFACE)
target_include_directories(internal INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include
                                              ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(internal INTERFACE _GNU_SOURCE)
target_link_libraries(internal INTERFACE lib::sqlite3 lib::jansson lib::xxhash Threads::Threads m)
if(CUDA_MAJOR)
  target_link_libraries(internal INTERFACE cuda_headers ${CMAKE_DL_LIBS})
endif()

# The C files of some folders, and of their cuda/ folders if that back end is built.
function(list_sources variable)
  list(TRANSFORM ARGN APPEND "/*.c" OUTPUT_VARIABLE patterns)
  if(CUDA_MAJOR)
    list(TRANSFORM ARGN APPEND "/cuda/*.c" OUTPUT_VARIABLE cuda_patterns)
    list(APPEND patterns ${cuda_patterns})
  endif()
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  if(HAS_CUDNN)
    list(FILTER sources EXCLUDE REGEX "/without_cudnn\\.c$")
  else()
    list(FILTER sources EXCLUDE REGEX "/cudnn_[a-z_]*\\.c$")
  endif()
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

function(add_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PUBLIC internal)
endfunction()

# Both libraries hold a hidden copy of base/, device/ and the expressions of search/, so that
# neither exports a private symbol.
list_sources(shared_sources base device)
list(FILTER shared_sources EXCLUDE REGEX "/base/library\\.c$")
set(expression_sources lexer.c parser.c evaluate.c value.c)
list(TRANSFORM expression_sources PREPEND ${PROJECT_SOURCE_DIR}/search/)
add_objects(shared_objects ${shared_sources} ${expression_sources})

list_sources(core_sources search db profiler tuner)
list(REMOVE_ITEM core_sources ${expression_sources})
add_objects(core_objects ${core_sources} base/library.c)
set_source_files_properties(base/library.c PROPERTIES
                            COMPILE_DEFINITIONS AUTOTUNE_VERSION_TEXT="${PROJECT_VERSION}")

# Adds to model_sources a file that a script in cmake/ makes from the files that match patterns.
function(generate name script)
  file(GLOB_RECURSE inputs CONFIGURE_DEPENDS ${ARGN})
  list(JOIN inputs "|" joined)
  set(output ${PROJECT_BINARY_DIR}/generated/${name})
  add_custom_command(OUTPUT ${output} DEPENDS ${inputs} cmake/${script} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -DSOURCES=${joined}
                             -P ${PROJECT_SOURCE_DIR}/cmake/${script})
  set(model_sources ${model_sources} ${output} PARENT_SCOPE)
endfunction()

list_sources(model_sources formats kernels kernels/cpu ops ops/user_kernel model)
generate(kernel_sources.h hash_sources.cmake kernels/*.[ch] kernels/*.cu kernels/*.cuh model/*.[ch])
if(CUDA_MAJOR)
  generate(embedded_files.c embed.cmake kernels/*.cu kernels/*.cuh kernels/control.h
           kernels/dropout.h kernels/cuda/attention_stages.h)
endif()
add_objects(model_objects ${model_sources})
target_link_libraries(model_objects PUBLIC OpenMP::OpenMP_C lib::dnnl lib::z ${CMAKE_DL_LIBS})
set(model_parts model_objects)

list_sources(vector_sources kernels/cpu/vector)
function(add_instruction_set name)
  add_objects(vector_${name} ${vector_sources})
  target_compile_definitions(vector_${name} PRIVATE ISA=${name})
  # ISO C mode would otherwise keep multiplies and adds apart.
  target_compile_options(vector_${name} PRIVATE -ffp-contract=fast -fno-math-errno ${ARGN})
  target_link_libraries(vector_${name} PUBLIC OpenMP::OpenMP_C)
  set(model_parts ${model_parts} vector_${name} PARENT_SCOPE)
endfunction()
add_instruction_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx2 -mavx2 -mfma)
  # Only problems in bf16 reach its instructions, and those ask the processor for them first.
  add_instruction_set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512bf16 -mfma)
endif()

# Its sums may be taken in any order, and its choices without a branch.
set_source_files_properties(tuner/difference.c PROPERTIES COMPILE_OPTIONS
                                                          "-fopenmp-simd;-fno-trapping-math")

add_library(autotune SHARED)
target_link_libraries(autotune PRIVATE core_objects shared_objects)
add_library(autotune_model SHARED)
target_link_libraries(autotune_model PUBLIC autotune PRIVATE ${model_parts} shared_objects)
foreach(library autotune autotune_model)
  target_include_directories(${library} PUBLIC ${PROJECT_SOURCE_DIR}/include)
  target_link_options(${library} PRIVATE -Wl,--no-undefined)
  set_target_properties(${library} PROPERTIES VERSION ${PROJECT_VERSION}
                                              SOVERSION ${PROJECT_VERSION_MAJOR})
endforeach()

# The programs and the tests reach below the public headers, so they link the objects themselves.
add_library(core_internals STATIC)
target_link_libraries(core_internals PUBLIC internal PRIVATE core_objects shared_objects)
add_library(model_internals STATIC)
target_link_libraries(model_internals PUBLIC core_internals PRIVATE ${model_parts})

add_objects(cli_objects cli/command.c cli/flags.c cli/output.c cli/cache.c)
add_objects(workbench_objects cli/workbench.c cli/models.c cli/batches.c cli/progress.c cli/interrupt.c)
list_sources(program_sources cli/autotune)
add_executable(autotune_program ${program_sources} cli/playback.c)
target_link_libraries(autotune_program PRIVATE cli_objects workbench_objects model_internals)
set_target_properties(autotune_program PROPERTIES OUTPUT_NAME autotune)
list_sources(db_program_sources cli/autotune-db)
add_executable(autotune-db ${db_program_sources})
target_link_libraries(autotune-db PRIVATE cli_objects model_internals)

find_package(MPI COMPONENTS C QUIET)
file(GLOB examples CONFIGURE_DEPENDS examples/*.c)
if(NOT MPI_C_FOUND)
  list(FILTER examples EXCLUDE REGEX "/data_parallel\\.c$")
endif()
foreach(source IN LISTS examples)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE autotune_model m)
  target_link_options(${name} PRIVATE -Wl,--as-needed)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endforeach()
if(MPI_C_FOUND)
  target_link_libraries(data_parallel PRIVATE MPI::MPI_C)
endif()

# By nvcc itself, so that CMake need not know this toolkit. PTX serves the newer GPUs.
if(CUDA_MAJOR AND NVCC AND NOT AUTOTUNE_SANITIZE)
  set(program ${PROJECT_BINARY_DIR}/examples/cuda_trainer)
  add_custom_command(OUTPUT ${program} DEPENDS examples/cuda_trainer.cu include/autotune.h VERBATIM
                     COMMAND ${NVCC} -O2 --gpu-architecture=compute_80 --gpu-code=sm_80,sm_90,compute_80
                             -I${PROJECT_SOURCE_DIR}/include
                             ${PROJECT_SOURCE_DIR}/examples/cuda_trainer.cu -o ${program}
                             -L${PROJECT_BINARY_DIR}/lib -lautotune
                             -Xlinker=-rpath,${PROJECT_BINARY_DIR}/lib)
  add_custom_target(cuda_trainer ALL DEPENDS ${program})
  add_dependencies(cuda_trainer autotune own_kernels)
endif()

add_subdirectory(bench)

add_subdirectory(fuzz)

if(AUTOTUNE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
