if(NOT CUPTI_LIBRARY)
  message(STATUS "Not testing CUDA: its headers are here, but not CUPTI's library")
  return()
endif()

# The doubles carry the real libraries' names, in a folder that tests put on LD_LIBRARY_PATH.
set(doubles ${PROJECT_BINARY_DIR}/tests/doubles)
function(add_double name version)
  list(TRANSFORM ARGN PREPEND doubles/ REGEX "^[a-z]+\\.c$")
  add_library(double_${name} SHARED ${ARGN})
  target_include_directories(double_${name} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_compile_definitions(double_${name} PRIVATE _GNU_SOURCE)
  target_link_libraries(double_${name} PRIVATE autotune_cuda_headers m ${CMAKE_DL_LIBS})
  if(NOT name STREQUAL cuda)
    target_link_libraries(double_${name} PRIVATE double_cuda)
  endif()
  set_target_properties(double_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                        C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${doubles})
endfunction()
add_double(cuda 1 context.c memory.c streams.c launch.c threads.c)
add_double(cublasLt ${CUDA_MAJOR} cublaslt.c product.c ${PROJECT_SOURCE_DIR}/base/element.c)
add_double(nvrtc ${CUDA_MAJOR} nvrtc.c)
add_double(cupti ${CUDA_MAJOR} cupti.c)
add_double(nvidia-ml 1 nvml.c)
set_source_files_properties(doubles/threads.c PROPERTIES
                            COMPILE_OPTIONS "-fno-sanitize=all;-U_FORTIFY_SOURCE")
target_compile_definitions(double_cupti PRIVATE REAL_CUPTI="${CUPTI_LIBRARY}")
set(kernel_flags "\"${doubles}/libcuda.so.1\"")
if(AUTOTUNE_SANITIZE)
  string(APPEND kernel_flags ",\"-fsanitize=${AUTOTUNE_SANITIZE}\"")
endif()
target_compile_definitions(double_nvrtc PRIVATE HOST_FLAGS=${kernel_flags}
                           HOST_COMPILER="${CMAKE_C_COMPILER}"
                           COMPILE_FOR_HOST="${CMAKE_CURRENT_SOURCE_DIR}/doubles/compile_for_host")

# Compiled kernels are kept from one run to the next, for as long as the shim stays the same.
file(SHA1 ${CMAKE_CURRENT_SOURCE_DIR}/doubles/host_cuda.h shim)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS doubles/host_cuda.h)
set(on_doubles LD_LIBRARY_PATH=${doubles} CUDA_VISIBLE_DEVICES=0
               XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/tests/cache-${shim})

# gpu_*.c hold on any GPU, and scripts/gpu-check runs them on a real one. double_*.c plant faults
# in the doubles. real_*.c use NVIDIA's own libraries, without a driver.
add_suites(gpu_*.c ${on_doubles})
add_suites(double_*.c ${on_doubles})
add_suites(real_*.c)
target_sources(real_registers PRIVATE ${PROJECT_SOURCE_DIR}/cli/models.c)
target_sources(double_large_search PRIVATE ${PROJECT_SOURCE_DIR}/cli/models.c
               ${PROJECT_SOURCE_DIR}/bench/support/traffic.c)
set(modelled code_cache_write compiler_fetch difference_expect difference_measure kernel_run
    pass_run trainer_configure trainer_fill_tensor trainer_step verify_results verify_spots)
list(TRANSFORM modelled PREPEND LINKER:--wrap=)
target_link_options(double_large_search PRIVATE ${modelled})
target_link_libraries(double_large_search PRIVATE double_cuda)
target_link_libraries(double_snapshots PRIVATE double_cuda)
set_tests_properties(gpu_kernels gpu_search real_nvrtc PROPERTIES COST 200) # they start first

if(HAS_CUDNN)
  add_double(cudnn_graph 9 doubles/cudnn_descriptors.c doubles/cudnn_operations.c
             doubles/cudnn_engines.c doubles/cudnn_execute.c doubles/cudnn_arithmetic.c
             ${PROJECT_SOURCE_DIR}/base/element.c)
  add_suites(cudnn/gpu_*.c ${on_doubles})
  add_suites(cudnn/double_*.c ${on_doubles})
  add_suites(cudnn/real_*.c)
  add_library(empty_driver SHARED cudnn/empty_driver.c)
  set_target_properties(empty_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 C_VISIBILITY_PRESET default
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/empty-driver)
  target_sources(real_cudnn PRIVATE ${PROJECT_SOURCE_DIR}/cli/models.c)
  add_dependencies(real_cudnn empty_driver)
endif()

# The example's own source on the doubles, with only its launches' brackets rewritten.
enable_language(CXX)
set(example ${CMAKE_CURRENT_BINARY_DIR}/cuda_trainer.cpp)
add_custom_command(OUTPUT ${example} DEPENDS ${PROJECT_SOURCE_DIR}/examples/cuda_trainer.cu VERBATIM
                   COMMAND sed -E "s/(\\w+(<\\w+>)?)<<<(.*)>>>/LAUNCH(\\1, \\3)/"
                           ${PROJECT_SOURCE_DIR}/examples/cuda_trainer.cu > ${example})
add_double(cudart ${CUDA_MAJOR} runtime.c)
add_executable(cuda_trainer_on_doubles ${example})
target_include_directories(cuda_trainer_on_doubles BEFORE PRIVATE doubles/runtime ${PROJECT_SOURCE_DIR})
target_link_libraries(cuda_trainer_on_doubles PRIVATE autotune double_cudart double_cuda autotune_cuda_headers)
set_target_properties(cuda_trainer_on_doubles PROPERTIES CXX_STANDARD 20
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set_source_files_properties(${example} PROPERTIES COMPILE_OPTIONS "-w;-Wno-error")

if(NOT AUTOTUNE_SANITIZE)
  add_test(NAME cuda_from_wheels COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/from_wheels ${PROJECT_BINARY_DIR})
  set_tests_properties(cuda_from_wheels PROPERTIES SKIP_RETURN_CODE 77)
endif()

add_executable(record_gpu record_gpu.c)
target_link_libraries(record_gpu PRIVATE bench_support)
set_target_properties(record_gpu PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# What scripts/gpu-check runs, short of the example that nvcc builds.
add_custom_target(gpu_check_programs)
add_dependencies(gpu_check_programs autotune_program autotune-db bench_gemm_overhead
                 bench_kernel_times bench_step_server bench_timers record_gpu gpu_device gpu_gemm
                 gpu_folded_norms gpu_kernels gpu_passes gpu_search gpu_training gpu_user_kernel)
add_custom_target(gpu_check_rehearsal)
add_dependencies(gpu_check_rehearsal gpu_check_programs cuda_trainer_on_doubles double_cublasLt
                 double_cupti double_nvidia-ml double_nvrtc)
if(HAS_CUDNN)
  add_dependencies(gpu_check_programs gpu_cudnn)
  add_dependencies(gpu_check_rehearsal double_cudnn_graph)
endif()
