find_package(Threads REQUIRED)
find_package(BoostHeaders 1.81 REQUIRED MODULE)
find_package(spdlog 1.10 REQUIRED CONFIG)
find_package(OpenSSL 3.0 REQUIRED)
find_package(UCX 1.13 REQUIRED MODULE)

if(HALYARD_BUILD_BENCH OR HALYARD_BUILD_EXAMPLES OR HALYARD_BUILD_TOOLS)
  find_package(CLI11 2 REQUIRED CONFIG)
endif()
if(HALYARD_BUILD_BENCH OR HALYARD_BUILD_TOOLS OR HALYARD_BUILD_TESTS)
  find_package(nlohmann_json 3 REQUIRED CONFIG)
endif()
if(HALYARD_BUILD_TESTS)
  find_package(Catch2 REQUIRED CONFIG)
  list(APPEND CMAKE_MODULE_PATH "${Catch2_DIR}")
endif()

# Only headers. Without them, device work has no ranges in a profiler.
find_path(HALYARD_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ENV CUDA_HOME PATHS /usr/local/cuda
  PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include targets/sbsa-linux/include)
if(NOT HALYARD_NVTX_INCLUDE_DIR)
  message(STATUS "No NVTX headers: device work will have no ranges in a profiler")
endif()

# conda's compiler knows its own library folder, so CMake would leave that out of the run path.
cmake_path(GET UCX_UCP_LIBRARY PARENT_PATH halyard_ucx_run_path)
if(halyard_ucx_run_path MATCHES "^(/usr)?/lib")
  set(halyard_ucx_run_path "")
endif()
list(APPEND CMAKE_BUILD_RPATH ${halyard_ucx_run_path})
