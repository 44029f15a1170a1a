# What only a build of this project by itself may decide.
option(AUTOTUNE_TESTS "Build the tests" ON)
option(AUTOTUNE_WERROR "Treat warnings as errors" OFF)
option(AUTOTUNE_FUZZ "Link the fuzz targets; needs Clang" OFF)
set(AUTOTUNE_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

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
