# libmpi.so.12 has a folder to itself, so that no program for MPICH finds it by accident.
add_library(halyard_mpich SHARED
  ../forwarding.cpp
  callbacks.cpp
  extensions.cpp
  functions.cpp
  queries.cpp
  values.cpp)
set_target_properties(halyard_mpich PROPERTIES OUTPUT_NAME mpi SOVERSION 12
  LIBRARY_OUTPUT_DIRECTORY "$<TARGET_FILE_DIR:halyard_mpi>/halyard/mpich"
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
  # Its functions have other types than those of the same names in mpi.h.
  INTERPROCEDURAL_OPTIMIZATION_RELEASE OFF)
target_include_directories(halyard_mpich PRIVATE ../.. "${PROJECT_SOURCE_DIR}/include")
target_include_directories(halyard_mpich SYSTEM PRIVATE "${mpi_headers}")
target_compile_definitions(halyard_mpich PRIVATE HALYARD_PATH_TO_MPI="../../libmpi_abi.so.1"
  # Keeps out the macros of mpi.h that have the names of functions here, such as MPI_Comm_c2f.
  HALYARD_MPI_FORTRAN_H)
target_link_libraries(halyard_mpich PRIVATE halyard::boost ${CMAKE_DL_LIBS})
# It is preloaded, so it needs only the C library. A C++ runtime that came with it would displace
# the program's own, which may be newer.
target_compile_options(halyard_mpich PRIVATE -fno-exceptions -fno-rtti -U_GLIBCXX_ASSERTIONS
  $<$<CONFIG:Release>:-O2> $<$<CXX_COMPILER_ID:GNU>:-Wno-missing-attributes>)
target_link_options(halyard_mpich PRIVATE LINKER:--as-needed
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
add_dependencies(halyard_mpich halyard_mpi)
