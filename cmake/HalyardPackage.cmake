# `cpack` makes an archive of the install, and `cpack -G DEB` a package for /opt/halyard.

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME "halyard-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_PACKAGE_VENDOR "The Halyard project")
set(CPACK_PACKAGE_CONTACT "${CPACK_PACKAGE_VENDOR}")
set(CPACK_PACKAGE_DESCRIPTION "A messaging runtime with collectives, one-sided transfers and an MPI library.")
set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_SOURCE_GENERATOR "")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
if(NOT HALYARD_BUNDLED_DEPENDENCIES)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # The headers need the very Boost release that the library was built with.
  string(REGEX MATCH "^[0-9]+[.][0-9]+" boost_release "${BoostHeaders_VERSION}")
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libboost${boost_release}-dev")
endif()

# Under /usr, libmpi_abi would displace another MPI library's.
set(CPACK_PROJECT_CONFIG_FILE "${PROJECT_BINARY_DIR}/package_prefix.cmake")
file(WRITE "${CPACK_PROJECT_CONFIG_FILE}" [[
if(NOT CPACK_GENERATOR MATCHES "^T[A-Z0-9]+$|ZIP")
  set(CPACK_PACKAGING_INSTALL_PREFIX /opt/halyard)
endif()
]])

include(CPack)
