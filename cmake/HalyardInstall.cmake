# Every path in an install is relative to it, except those of dependencies that are not bundled.

include(CMakePackageConfigHelpers)

set(HALYARD_BUNDLED_DEPENDENCIES "" CACHE STRING
  "A folder under the install prefix whose lib/ has UCX and whose include/ has Boost")

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/halyard")

# The way from an installed folder to another, such as ../lib from bin.
function(halyard_path_between from to result)
  cmake_path(ABSOLUTE_PATH from BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
  cmake_path(ABSOLUTE_PATH to BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
  cmake_path(RELATIVE_PATH to BASE_DIRECTORY "${from}" OUTPUT_VARIABLE path)
  set(${result} "${path}" PARENT_SCOPE)
endfunction()

function(halyard_set_run_path target folder)
  halyard_path_between("${folder}" "${CMAKE_INSTALL_LIBDIR}" libraries)
  set(ucx "${halyard_ucx_run_path}")
  if(HALYARD_BUNDLED_DEPENDENCIES)
    halyard_path_between("${folder}" "${HALYARD_BUNDLED_DEPENDENCIES}/lib" ucx)
    set(ucx "$ORIGIN/${ucx}")
  endif()
  set_property(TARGET ${target} PROPERTY INSTALL_RPATH "$ORIGIN/${libraries}" ${ucx})
endfunction()

halyard_set_run_path(halyard "${CMAKE_INSTALL_LIBDIR}")
install(TARGETS halyard EXPORT halyardTargets)
install(DIRECTORY include/ "${PROJECT_BINARY_DIR}/include/" TYPE INCLUDE
  FILES_MATCHING PATTERN *.hpp PATTERN *.h)
install(FILES LICENSE TYPE DOC)

add_custom_target(halyard-programs DEPENDS halyard)
foreach(program halyard-bench halyard-info halyard-run ping_pong heat key_value kv_handoff shared_window training)
  if(TARGET ${program})
    halyard_set_run_path(${program} "${CMAKE_INSTALL_BINDIR}")
    install(TARGETS ${program})
    add_dependencies(halyard-programs ${program})
  endif()
endforeach()

function(halyard_install_mpi_wrapper name compiler_variable compiler)
  halyard_path_between("${CMAKE_INSTALL_BINDIR}" "${CMAKE_INSTALL_INCLUDEDIR}/halyard/mpi" to_headers)
  halyard_path_between("${CMAKE_INSTALL_BINDIR}" "${CMAKE_INSTALL_LIBDIR}" to_libraries)
  configure_file(src/mpi/mpicc.sh.in ${name} @ONLY)
  install(PROGRAMS "${PROJECT_BINARY_DIR}/${name}" TYPE BIN)
endfunction()

if(HALYARD_BUILD_MPI)
  halyard_set_run_path(halyard_mpi "${CMAKE_INSTALL_LIBDIR}")
  halyard_set_run_path(halyard_mpitrampoline "${CMAKE_INSTALL_LIBDIR}")
  install(TARGETS halyard_mpi EXPORT halyardTargets)
  install(TARGETS halyard_mpitrampoline DESTINATION "${CMAKE_INSTALL_LIBDIR}")
  install(TARGETS halyard_mpich DESTINATION "${CMAKE_INSTALL_LIBDIR}/halyard/mpich")
  add_dependencies(halyard-programs halyard_mpitrampoline halyard_mpich)
  if(TARGET halyard-run)
    halyard_path_between("${CMAKE_INSTALL_BINDIR}" "${CMAKE_INSTALL_LIBDIR}" to_libraries)
    target_compile_definitions(halyard-run PRIVATE HALYARD_INSTALLED_LIBRARIES="${to_libraries}")
  endif()
  halyard_install_mpi_wrapper(halyard-mpicc HALYARD_CC cc)
  halyard_install_mpi_wrapper(halyard-mpicxx HALYARD_CXX c++)
endif()

# Where Boost is, as the CMake package and pkg-config each spell it.
set(boost_for_cmake "${BoostHeaders_INCLUDE_DIR}")
set(boost_for_pkg_config "${BoostHeaders_INCLUDE_DIR}")
set(pkg_config_dir "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
if(HALYARD_BUNDLED_DEPENDENCIES)
  halyard_path_between("${package_dir}" "${HALYARD_BUNDLED_DEPENDENCIES}/include" path)
  set(boost_for_cmake "\${CMAKE_CURRENT_LIST_DIR}/${path}")
  halyard_path_between("${pkg_config_dir}" "${HALYARD_BUNDLED_DEPENDENCIES}/include" path)
  set(boost_for_pkg_config "\${pcfiledir}/${path}")
endif()
halyard_path_between("${pkg_config_dir}" "${CMAKE_INSTALL_INCLUDEDIR}" headers_for_pkg_config)

install(EXPORT halyardTargets NAMESPACE halyard:: DESTINATION "${package_dir}")
configure_file(cmake/halyardConfig.cmake.in halyardConfig.cmake @ONLY)
write_basic_package_version_file(halyardConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES
  "${PROJECT_BINARY_DIR}/halyardConfig.cmake"
  "${PROJECT_BINARY_DIR}/halyardConfigVersion.cmake"
  cmake/FindBoostHeaders.cmake
  DESTINATION "${package_dir}")

configure_file(cmake/halyard.pc.in halyard.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/halyard.pc" DESTINATION "${pkg_config_dir}")
