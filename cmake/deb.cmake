# One Debian package of all that is installed, which `cpack` makes in the build folder.
set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The autotune maintainers")
set(CPACK_PACKAGE_DESCRIPTION
    "The programs autotune and autotune-db, the libraries libautotune and\nlibautotune_model, and their headers.")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
                                                GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# For a static link.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libsqlite3-dev, libjansson-dev, libxxhash-dev, libdnnl-dev, zlib1g-dev")

include(CPack)
