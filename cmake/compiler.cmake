# How our sources must be compiled, whatever a parent project or CFLAGS ask for.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_UNITY_BUILD OFF)

# The check looks for NaNs, which fast math assumes away.
add_compile_options(-fno-fast-math)

# objcopy cannot hide the symbols of an object that holds the compiler's intermediate code.
add_compile_options(-fno-lto)

# A parent's warnings, which may be errors, are meant for its own code.
if(NOT top_level)
  add_compile_options(-w)
endif()
