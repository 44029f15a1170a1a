cmake_minimum_required(VERSION 3.18)
project(autotune VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Tunes a training step by measurement, checks it, and caches the answer")

# Inside another project there are only the libraries, and each is built only if it is linked.
# Names of targets and functions are global, so the files read there prefix theirs with autotune_.
string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" top_level)
if(top_level)
  include(cmake/options.cmake)
else()
  set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/find_cuda.cmake)
include(cmake/objects.cmake)
include(cmake/libraries.cmake)
if(NOT top_level)
  return()
endif()

include(cmake/programs.cmake)
if(SKBUILD)
  include(cmake/wheel.cmake)
  return()
endif()

include(cmake/install.cmake)
include(cmake/deb.cmake)
include(cmake/examples.cmake)
add_subdirectory(bench)

# What scripts/setup builds: all but the tests and fuzzers, which take as long again.
get_directory_property(main_targets BUILDSYSTEM_TARGETS)
get_directory_property(bench_targets DIRECTORY bench BUILDSYSTEM_TARGETS)
add_custom_target(without_tests)
add_dependencies(without_tests ${main_targets} ${bench_targets})

add_subdirectory(fuzz)
if(AUTOTUNE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
