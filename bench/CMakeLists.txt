foreach(name cache_hit matmul step_server timers)
  add_executable(bench_${name} ${name}.c)
  target_link_libraries(bench_${name} PRIVATE model_internals)
  set_target_properties(bench_${name} PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endforeach()
target_link_libraries(bench_step_server PRIVATE cli_objects workbench_objects)
target_link_libraries(bench_timers PRIVATE cli_objects workbench_objects)
