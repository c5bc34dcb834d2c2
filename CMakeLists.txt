cmake_minimum_required(VERSION 3.25)
project(halyard
  VERSION 0.1.0
  DESCRIPTION "UCX active messages as Boost.Asio operations"
  LANGUAGES CXX)

option(HALYARD_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(HALYARD_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(HALYARD_BUILD_BENCH "Build halyard-bench" ${PROJECT_IS_TOP_LEVEL})
option(HALYARD_BUILD_TOOLS "Build halyard-info and halyard-run" ${PROJECT_IS_TOP_LEVEL})
option(HALYARD_INSTALL "Generate the install rules" ${PROJECT_IS_TOP_LEVEL})
option(HALYARD_WARNINGS_AS_ERRORS "Fail the build on any warning" OFF)
option(HALYARD_UNITY_BUILD "Compile several sources at a time, which is faster from scratch" ON)
set(HALYARD_SANITIZE "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(GNUInstallDirs)
include(HalyardCompiler)
include(HalyardDependencies)
include(HalyardKernels)

add_subdirectory(src)
if(HALYARD_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(HALYARD_BUILD_BENCH)
  add_subdirectory(bench)
endif()
if(HALYARD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(HALYARD_INSTALL)
  include(HalyardInstall)
endif()
