# What scikit-build-core puts in the wheel beside python/autotune/.
include(cmake/install_common.cmake)

# A wheel cannot hold links, so the file itself has the name that the package loads.
set_target_properties(autotune PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
install(TARGETS autotune LIBRARY DESTINATION autotune NAMELINK_SKIP)
install(TARGETS autotune_program autotune-db DESTINATION ${SKBUILD_SCRIPTS_DIR})
install_manuals(${SKBUILD_DATA_DIR}/share/man 1)

set_target_properties(autotune_static autotune_model autotune_model_static PROPERTIES
                      EXCLUDE_FROM_ALL ON)
