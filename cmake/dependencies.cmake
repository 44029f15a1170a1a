# Finds the system's libraries, as targets autotune_needs::NAME. Sets has_model if libautotune_model
# can be built, which a parent project may do without.

# By header and library alone. That also works in a folder that scripts/gpu-pack has filled, and
# oneDNN's own CMake package asks for OpenCL's headers, which the CPU does not need.
# If either is not found, the Debian package is added to the list that `missing` names.
function(autotune_find name header package missing)
  string(TOUPPER ${name} prefix)
  find_path(${prefix}_INCLUDE_DIR ${header})
  find_library(${prefix}_LIBRARY ${name})
  if(NOT ${prefix}_INCLUDE_DIR OR NOT ${prefix}_LIBRARY)
    set(${missing} ${${missing}} ${package} PARENT_SCOPE)
    return()
  endif()
  add_library(autotune_needs::${name} UNKNOWN IMPORTED)
  set_target_properties(autotune_needs::${name} PROPERTIES IMPORTED_LOCATION ${${prefix}_LIBRARY}
                        INTERFACE_INCLUDE_DIRECTORIES ${${prefix}_INCLUDE_DIR})
endfunction()

set(core_needs sqlite3 jansson xxhash)
set(core_lacks "")
autotune_find(sqlite3 sqlite3.h libsqlite3-dev core_lacks)
autotune_find(jansson jansson.h libjansson-dev core_lacks)
autotune_find(xxhash xxhash.h libxxhash-dev core_lacks)
find_package(Threads REQUIRED)

set(model_needs dnnl z)
set(model_lacks "")
autotune_find(dnnl dnnl.h libdnnl-dev model_lacks)
autotune_find(z zlib.h zlib1g-dev model_lacks)
find_package(OpenMP QUIET COMPONENTS C)
if(NOT OpenMP_C_FOUND)
  list(APPEND model_lacks libomp-dev) # GCC brings its own
endif()

list(TRANSFORM core_needs PREPEND autotune_needs:: OUTPUT_VARIABLE core_links)
list(TRANSFORM model_needs PREPEND autotune_needs:: OUTPUT_VARIABLE model_links)

set(lacks ${core_lacks})
if(top_level)
  list(APPEND lacks ${model_lacks})
endif()
if(lacks)
  list(JOIN lacks " " packages)
  message(FATAL_ERROR "autotune needs libraries that were not found. On Debian or Ubuntu:\n"
                      "  sudo apt-get install ${packages}\n"
                      "If they are installed elsewhere, add the place to CMAKE_PREFIX_PATH.")
endif()

set(has_model ON)
if(model_lacks)
  set(has_model OFF)
  list(JOIN model_lacks " " packages)
  message(STATUS "There is no autotune::model; on Debian or Ubuntu it needs: ${packages}")
endif()
