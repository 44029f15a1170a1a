# Compiles each source once, for the libraries, the programs and the tests. Sets core_parts and
# model_parts, the object libraries of each library beside autotune_common_objects.
add_library(autotune_internal INTERFACE)
target_include_directories(autotune_internal INTERFACE ${PROJECT_SOURCE_DIR}
                           ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(autotune_internal INTERFACE _GNU_SOURCE)
target_link_libraries(autotune_internal INTERFACE ${core_links} Threads::Threads m)
if(CUDA_MAJOR)
  target_link_libraries(autotune_internal INTERFACE autotune_cuda_headers ${CMAKE_DL_LIBS})
endif()

# The C files of some folders, and of their cuda/ folders if that back end is built.
function(autotune_list_sources variable)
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

function(autotune_add_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PUBLIC autotune_internal)
  # Ahead of a parent's folders, which may have a base/log.h too.
  target_include_directories(${name} BEFORE PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
endfunction()

# Adds to a list of sources a file that a script in cmake/ makes from the files that match patterns.
function(autotune_generate list name script)
  file(GLOB_RECURSE inputs CONFIGURE_DEPENDS ${ARGN})
  list(JOIN inputs "|" joined)
  set(output ${PROJECT_BINARY_DIR}/generated/${name})
  add_custom_command(OUTPUT ${output} DEPENDS ${inputs} cmake/${script} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -DSOURCES=${joined}
                             -P ${PROJECT_SOURCE_DIR}/cmake/${script})
  set(${list} ${${list}} ${output} PARENT_SCOPE)
endfunction()

# Both libraries hold a hidden copy of base/, device/ and the expressions of search/, so that
# neither exports a private symbol.
autotune_list_sources(common_sources base device)
list(FILTER common_sources EXCLUDE REGEX "/base/library\\.c$")
set(expression_sources lexer.c parser.c evaluate.c value.c)
list(TRANSFORM expression_sources PREPEND ${PROJECT_SOURCE_DIR}/search/)
autotune_add_objects(autotune_common_objects ${common_sources} ${expression_sources})

autotune_list_sources(core_sources search db profiler tuner tuner/cache tuner/check tuner/guard
                      tuner/live tuner/plan tuner/run)
list(REMOVE_ITEM core_sources ${expression_sources})
autotune_generate(core_sources check_files.c embed.cmake tuner/check/*.cu tuner/check/shared/*.h)
autotune_add_objects(autotune_core_objects ${core_sources} base/library.c)
set(core_parts autotune_core_objects)
set_source_files_properties(base/library.c PROPERTIES
                            COMPILE_DEFINITIONS AUTOTUNE_VERSION_TEXT="${PROJECT_VERSION}")
# Its sums may be taken in any order, and its choices without a branch.
set_source_files_properties(tuner/check/difference.c tuner/check/nudge.c PROPERTIES
                            COMPILE_OPTIONS "-fopenmp-simd;-fno-trapping-math")

if(NOT has_model)
  return()
endif()

autotune_list_sources(model_sources formats kernels kernels/cpu ops ops/user_kernel model)
autotune_generate(model_sources kernel_sources.h hash_sources.cmake kernels/*.[ch] kernels/*.cu
                  kernels/*.cuh model/*.[ch])
if(CUDA_MAJOR)
  autotune_generate(model_sources kernel_files.c embed.cmake kernels/*.cu kernels/*.cuh
                    kernels/control.h kernels/dropout.h kernels/cuda/attention_stages.h)
endif()
autotune_add_objects(autotune_model_objects ${model_sources})
target_link_libraries(autotune_model_objects PUBLIC OpenMP::OpenMP_C ${model_links} ${CMAKE_DL_LIBS})
set(model_parts autotune_model_objects)

autotune_list_sources(vector_sources kernels/cpu/vector)
function(autotune_add_instruction_set name)
  set(target autotune_vector_${name})
  autotune_add_objects(${target} ${vector_sources})
  target_compile_definitions(${target} PRIVATE ISA=${name})
  # ISO C mode would otherwise keep multiplies and adds apart.
  target_compile_options(${target} PRIVATE -ffp-contract=fast -fno-math-errno ${ARGN})
  target_link_libraries(${target} PUBLIC OpenMP::OpenMP_C)
  set(model_parts ${model_parts} ${target} PARENT_SCOPE)
endfunction()
autotune_add_instruction_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  autotune_add_instruction_set(avx2 -mavx2 -mfma)
  # Only problems in bf16 or int16 reach the last two, and those ask the processor for them first.
  autotune_add_instruction_set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma
                               -mavx512bf16 -mavx512vnni)
endif()
