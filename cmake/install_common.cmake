# What an installation and a wheel have in common.

# Linked with the run paths that they will be installed with: CMake would otherwise keep room for
# those with empty entries, which mean the working folder. Libraries outside the system's folders
# stay reachable.
set_target_properties(autotune autotune_model autotune_program autotune-db PROPERTIES
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
# A program's run path does not serve its libraries' needs.
set_property(TARGET autotune_model APPEND PROPERTY INSTALL_RPATH $ORIGIN)

# Usage: install_manuals(FOLDER SECTION...)
function(install_manuals folder)
  foreach(section IN LISTS ARGN)
    file(GLOB pages CONFIGURE_DEPENDS man/*.${section})
    install(FILES ${pages} DESTINATION ${folder}/man${section})
  endforeach()
endfunction()
