# Defines UCX::UCX. UCX's own package files are missing or have wrong paths in some distributions.

find_path(UCX_INCLUDE_DIR ucp/api/ucp.h)
find_library(UCX_UCP_LIBRARY ucp)
find_library(UCX_UCS_LIBRARY ucs)

if(UCX_INCLUDE_DIR)
  file(STRINGS "${UCX_INCLUDE_DIR}/ucp/api/ucp_version.h" UCX_VERSION
    REGEX "#define UCP_API_(MAJOR|MINOR) ")
  string(REGEX MATCHALL "[0-9]+" UCX_VERSION "${UCX_VERSION}")
  list(JOIN UCX_VERSION . UCX_VERSION)
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(UCX
  REQUIRED_VARS UCX_UCP_LIBRARY UCX_UCS_LIBRARY UCX_INCLUDE_DIR
  VERSION_VAR UCX_VERSION)

if(UCX_FOUND AND NOT TARGET UCX::UCX)
  add_library(UCX::UCX INTERFACE IMPORTED)
  target_include_directories(UCX::UCX INTERFACE "${UCX_INCLUDE_DIR}")
  target_link_libraries(UCX::UCX INTERFACE "${UCX_UCP_LIBRARY}" "${UCX_UCS_LIBRARY}")
endif()
