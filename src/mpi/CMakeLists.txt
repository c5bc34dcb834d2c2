set(mpi_headers "${PROJECT_SOURCE_DIR}/include/halyard/mpi")

add_library(halyard_mpi SHARED
  attributes.cpp
  environment.cpp
  error_codes.cpp
  errors.cpp
  fortran.cpp
  handles.cpp
  info.cpp
  memory.cpp
  tools.cpp
  unsupported.cpp)
foreach(part collectives communicators datatypes files messages topologies windows)
  add_subdirectory(${part})
endforeach()
add_library(halyard::mpi ALIAS halyard_mpi)
halyard_compile_together(halyard_mpi)
set_target_properties(halyard_mpi PROPERTIES OUTPUT_NAME mpi_abi EXPORT_NAME mpi SOVERSION 1
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
# mpi.h has a folder to itself, so that it shadows no other unless this target is linked.
target_include_directories(halyard_mpi PRIVATE ..)
target_include_directories(halyard_mpi SYSTEM PUBLIC
  "$<BUILD_INTERFACE:${mpi_headers}>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/halyard/mpi>")
target_compile_definitions(halyard_mpi PRIVATE HALYARD_RELEASE="${PROJECT_VERSION}")
# GCC finds that some functions cannot throw, and would have their second names say so.
target_compile_options(halyard_mpi PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-missing-attributes>)
target_link_libraries(halyard_mpi PRIVATE halyard::halyard)
target_link_options(halyard_mpi
  PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" LINKER:-z,nodelete
  # Its own calls must not reach libmpi.so.12, whose functions have the same names.
  LINKER:-Bsymbolic-functions
  # A program's linker need not find UCX, which the library's own run path does.
  INTERFACE LINKER:--allow-shlib-undefined)

add_library(halyard_mpitrampoline MODULE forwarding.cpp trampoline/constants.cpp trampoline/functions.cpp)
target_include_directories(halyard_mpitrampoline PRIVATE .. "${PROJECT_SOURCE_DIR}/include")
target_include_directories(halyard_mpitrampoline SYSTEM PRIVATE "${mpi_headers}")
target_compile_definitions(halyard_mpitrampoline PRIVATE
  HALYARD_PATH_TO_MPI="libmpi_abi.so.1"
  HALYARD_RELEASE_MAJOR=${PROJECT_VERSION_MAJOR}
  HALYARD_RELEASE_MINOR=${PROJECT_VERSION_MINOR}
  HALYARD_RELEASE_PATCH=${PROJECT_VERSION_PATCH})
target_link_libraries(halyard_mpitrampoline PRIVATE halyard::boost ${CMAKE_DL_LIBS})
add_dependencies(halyard_mpitrampoline halyard_mpi)

add_subdirectory(mpich)
