string(REPLACE . " * 1000 + " HALYARD_BOOST_RELEASE ${BoostHeaders_VERSION})
math(EXPR HALYARD_BOOST_RELEASE "${HALYARD_BOOST_RELEASE}")
configure_file(../include/halyard/core/version.hpp.in
  "${PROJECT_BINARY_DIR}/include/halyard/core/version.hpp" @ONLY)

set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE ${halyard_link_time_optimisation})
add_compile_options(-fno-plt -fno-semantic-interposition)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # GCC would clear small structures with `rep stos`, whose start alone takes some 10 ns.
  add_compile_options($<$<CONFIG:Release>:-mmemset-strategy=vector_loop:256:noalign,libcall:-1:noalign>)
  # It would also pack neighbouring fields into vectors, whose loads stall on the stores before.
  add_compile_options(-fno-tree-slp-vectorize)
endif()

# What needs no UCX. Its tests link it alone, which proves that.
add_library(halyard_protocol OBJECT)
target_include_directories(halyard_protocol PUBLIC
  . "${PROJECT_SOURCE_DIR}/include" "${PROJECT_BINARY_DIR}/include")
target_link_libraries(halyard_protocol PUBLIC halyard::boost Threads::Threads ${CMAKE_DL_LIBS})
# Compiled in, so that the library asks nothing of the program's own spdlog, fmt or libstdc++.
target_include_directories(halyard_protocol SYSTEM PRIVATE
  $<TARGET_PROPERTY:spdlog::spdlog_header_only,INTERFACE_INCLUDE_DIRECTORIES>)
# All thread-local data of the library is static, for which a process has little room.
target_compile_definitions(halyard_protocol PRIVATE FMT_HEADER_ONLY SPDLOG_NO_TLS
  $<FILTER:$<TARGET_PROPERTY:spdlog::spdlog_header_only,INTERFACE_COMPILE_DEFINITIONS>,INCLUDE,^SPDLOG>)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # When it optimises at link time, GCC no longer knows that fmt is a system header.
  target_link_options(halyard_protocol INTERFACE -Wno-stringop-overflow)
endif()

# The links, and what they need. Their conformance test links them without the layers above.
add_library(halyard_transport OBJECT)
target_link_libraries(halyard_transport PUBLIC halyard_protocol OpenSSL::SSL UCX::UCX)

# The launchers and the wire-up, which the simulation of large jobs runs with no worker.
add_library(halyard_wire_up OBJECT)
target_link_libraries(halyard_wire_up PUBLIC halyard_transport halyard_protocol)

add_library(halyard SHARED)
foreach(layer core diagnosis memory trace device progress net protocol transport messaging transfer
    bootstrap job collective communicator)
  add_subdirectory(${layer})
endforeach()
add_library(halyard::halyard ALIAS halyard)
halyard_embed_kernels(halyard_protocol device/copy_segments.cu halyard_copy_segments_image)
halyard_embed_kernels(halyard collective/on_device/reduce.cu halyard_reduce_image)
halyard_compile_together(halyard_protocol halyard_transport halyard_wire_up halyard)
# Sources stay compatible, but the headers share layouts with the library, and those may change.
set_target_properties(halyard PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(halyard PUBLIC cxx_std_20)
target_include_directories(halyard PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${PROJECT_BINARY_DIR}/include>"
  "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_link_libraries(halyard
  PUBLIC halyard::boost Threads::Threads
  PRIVATE $<BUILD_INTERFACE:halyard_protocol> $<BUILD_INTERFACE:halyard_transport>
    $<BUILD_INTERFACE:halyard_wire_up> OpenSSL::SSL UCX::UCX)
if(halyard_ucx_run_path)
  # conda's linker looks for a library's own dependencies only where this points.
  target_link_options(halyard INTERFACE "$<BUILD_INTERFACE:LINKER:-rpath-link,${halyard_ucx_run_path}>")
endif()
# Fork and log handlers point into the library for the rest of the process's life.
target_link_options(halyard PRIVATE LINKER:-z,nodelete)

if(HALYARD_BUILD_MPI)
  add_subdirectory(mpi)
endif()

if(HALYARD_BUILD_TOOLS)
  add_subdirectory(tools)
endif()
