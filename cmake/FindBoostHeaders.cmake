# Finds Boost's headers, which is all that Halyard needs, and defines halyard::boost.
# conda-forge ships them without CMake files, and CMake's own FindBoost is deprecated.

find_path(BoostHeaders_INCLUDE_DIR boost/asio/deferred.hpp
  HINTS ${BoostHeaders_HINTS} ${Boost_INCLUDE_DIRS} ${Boost_ROOT} ${BOOST_ROOT}
  PATH_SUFFIXES include)

if(BoostHeaders_INCLUDE_DIR)
  file(STRINGS "${BoostHeaders_INCLUDE_DIR}/boost/version.hpp" BoostHeaders_VERSION
    REGEX "#define BOOST_LIB_VERSION ")
  string(REGEX REPLACE ".*\"([0-9]+)_([0-9]+).*" "\\1.\\2" BoostHeaders_VERSION
    "${BoostHeaders_VERSION}")
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(BoostHeaders
  REQUIRED_VARS BoostHeaders_INCLUDE_DIR
  VERSION_VAR BoostHeaders_VERSION)

if(BoostHeaders_FOUND AND NOT TARGET halyard::boost)
  add_library(halyard::boost INTERFACE IMPORTED GLOBAL)
  target_include_directories(halyard::boost INTERFACE "${BoostHeaders_INCLUDE_DIR}")
endif()
