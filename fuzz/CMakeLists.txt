# One libFuzzer target for each parser of ours. scripts/fuzz links and runs them; other builds only
# compile them, so that they keep up with the code.
file(GLOB targets CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS targets)
  get_filename_component(name ${source} NAME_WE)
  autotune_add_objects(fuzz_${name}_object ${source})
  if(AUTOTUNE_FUZZ)
    add_executable(fuzz_${name} ${PROJECT_SOURCE_DIR}/cli/playback.c)
    target_link_libraries(fuzz_${name} PRIVATE fuzz_${name}_object model_internals cli_objects)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endif()
endforeach()
