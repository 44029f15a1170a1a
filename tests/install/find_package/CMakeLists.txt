# A project that uses an installation. VERSION is the one to ask for.
cmake_minimum_required(VERSION 3.18)
project(consumer LANGUAGES C)

find_package(autotune ${VERSION} REQUIRED)
find_package(autotune REQUIRED) # as a second part of a project would

foreach(kind "" _static)
  add_executable(trainer${kind} ../trainer.c)
  target_link_libraries(trainer${kind} PRIVATE autotune::autotune${kind})
  add_executable(network${kind} ${NETWORK_SOURCE})
  target_link_libraries(network${kind} PRIVATE autotune::model${kind} m)
endforeach()
