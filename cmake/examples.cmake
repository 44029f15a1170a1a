# The examples see the public headers alone.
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
