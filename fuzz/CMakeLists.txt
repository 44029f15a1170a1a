# One libFuzzer target for each parser of ours. scripts/fuzz builds and runs them.
foreach(name csv flags idx space)
  add_executable(fuzz_${name} ${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE model_internals cli_objects)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()
target_sources(fuzz_csv PRIVATE ${PROJECT_SOURCE_DIR}/cli/playback.c)
