pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)

list_sources(support_sources ${CMAKE_CURRENT_SOURCE_DIR}/support)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC model_internals PkgConfig::CRITERION PkgConfig::ZLIB)
target_compile_definitions(test_support PUBLIC BUILD_DIR="${PROJECT_BINARY_DIR}"
                                               FIXTURE_DIR="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
# support/fake_clock.c stands in for the clock, so that no test depends on how busy the machine is.
target_link_options(test_support PUBLIC -Wl,--wrap=clock_gettime,--undefined=__wrap_clock_gettime)

file(GLOB suites CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS suites)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name} --jobs 1)
  # Suites run side by side, where threads that spin would starve each other.
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 ENVIRONMENT OMP_WAIT_POLICY=passive)
endforeach()
add_dependencies(test_programs autotune_program autotune-db own_kernels quick_optimize)

# Criterion reports a test as passed even if LeakSanitizer objects as its process exits.
get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error:")
