# What `cmake --install` copies. No file names the prefix, so an installation can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
include(cmake/install_common.cmake)

install(TARGETS autotune autotune_static autotune_model autotune_model_static EXPORT autotune
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS autotune_program autotune-db)
install(DIRECTORY include/ TYPE INCLUDE FILES_MATCHING PATTERN *.h)
install(FILES LICENSE TYPE DOC RENAME copyright)
install_manuals(${CMAKE_INSTALL_MANDIR} 1 2 3 4 5 6 7 8)

# Apart from the build folder's top, where find_package() would take them for an installation.
set(made ${PROJECT_BINARY_DIR}/package)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/autotune)
configure_package_config_file(cmake/autotune-config.cmake.in ${made}/autotune-config.cmake
                              INSTALL_DESTINATION ${config_folder} NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(${made}/autotune-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${made}/autotune-config.cmake ${made}/autotune-config-version.cmake
        DESTINATION ${config_folder})
install(EXPORT autotune NAMESPACE autotune:: FILE autotune-targets.cmake DESTINATION ${config_folder})

include(cmake/pkg_config.cmake)
