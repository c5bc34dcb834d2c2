# The CUDA path through real UCX, over a stand-in driver. `./dev gpu-bundle` takes it to a real one.

if(NOT HALYARD_NVCC)
  return()
endif()
file(REAL_PATH "${HALYARD_NVCC}" nvcc)
cmake_path(GET nvcc PARENT_PATH nvcc_folder)
find_path(HALYARD_CUDA_HEADERS cuda.h HINTS "${nvcc_folder}/.."
  PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include targets/sbsa-linux/include REQUIRED)

# In a folder of its own, where only these tests look. It is never installed.
set(stand_in_folder "${CMAKE_CURRENT_BINARY_DIR}/stand_in")
add_library(stand_in_driver SHARED
  ../stand_in/capture.cpp
  ../stand_in/copies.cpp
  ../stand_in/devices.cpp
  ../stand_in/kernels.cpp
  ../stand_in/memory.cpp
  ../stand_in/streams.cpp
  ../stand_in/unsupported.cpp
  ../stand_in/virtual_memory.cpp)
set_target_properties(stand_in_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 POSITION_INDEPENDENT_CODE ON LIBRARY_OUTPUT_DIRECTORY "${stand_in_folder}")
target_include_directories(stand_in_driver PRIVATE .. ../../src ../../include ../../examples)
target_include_directories(stand_in_driver SYSTEM PRIVATE "${HALYARD_CUDA_HEADERS}")
target_link_options(stand_in_driver PRIVATE LINKER:-z,nodelete)
add_custom_command(TARGET stand_in_driver POST_BUILD
  COMMAND "${CMAKE_COMMAND}" -E create_symlink libcuda.so.1 "${stand_in_folder}/libnvidia-ml.so.1")

set(stand_in ENVIRONMENT_MODIFICATION "LD_LIBRARY_PATH=path_list_prepend:${stand_in_folder}")
function(halyard_add_device_script name script)
  halyard_add_script_test("${name}" bash "${CMAKE_CURRENT_SOURCE_DIR}/${script}" ${ARGN})
  set_tests_properties("${name}" PROPERTIES ${stand_in} ENVIRONMENT ${test_environment})
endfunction()

if(HALYARD_BUILD_EXAMPLES AND HALYARD_BUILD_TOOLS)
  halyard_add_device_script("The examples get the same results on a device"
    examples_test.sh "$<TARGET_FILE_DIR:halyard-run>")
  if(HALYARD_NVTX_INCLUDE_DIR)
    add_library(mock_profiler MODULE ../trace/mock_profiler.cpp)
    set_target_properties(mock_profiler PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_include_directories(mock_profiler SYSTEM PRIVATE "${HALYARD_NVTX_INCLUDE_DIR}")
    halyard_add_device_script("Device work has NVTX ranges and its path is traced"
      ../trace/device_test.sh "$<TARGET_FILE_DIR:halyard-run>" "$<TARGET_FILE:mock_profiler>")
  endif()
endif()

if(TARGET mpi_harness)
  add_executable(mpi_device_tests ../mpi/device_test.cpp)
  target_link_libraries(mpi_device_tests PRIVATE mpi_harness halyard::halyard ${CMAKE_DL_LIBS})
  halyard_add_device_script("MPI: Device pointers are buffers" mpi_test.sh "$<TARGET_FILE_DIR:halyard-run>")
endif()

# With any other UCX, such as Debian's, the examples show that all is staged.
cmake_path(GET UCX_UCP_LIBRARY PARENT_PATH ucx_folder)
if(UCX_VERSION VERSION_LESS 1.19 OR NOT EXISTS "${ucx_folder}/ucx/libuct_cuda.so.0")
  return()
endif()

set(test_properties ${stand_in})
set(test_prefix TEST_PREFIX "GPU: ")
# These have Halyard's own threads at work: the one that polls for queues, and the one that frees.
halyard_add_tests(device_tests halyard_test_processes
  allocator_test.cpp
  gpu.cpp
  neighbourhood_test.cpp
  queue_handlers_test.cpp
  queue_order_test.cpp
  ../support/process_main.cpp)
if(NOT HALYARD_SANITIZE STREQUAL thread)
  target_sources(device_tests PRIVATE
    abi_test.cpp
    choice_test.cpp
    collective_test.cpp
    counts_test.cpp
    map_test.cpp
    memory_test.cpp
    message_test.cpp
    pair_test.cpp
    transfer_test.cpp
    ../transfer/owner.cpp
    ../transfer/scenario_test.cpp)
endif()
target_include_directories(device_tests SYSTEM PRIVATE "${HALYARD_CUDA_HEADERS}")
target_compile_definitions(device_tests PRIVATE UCX_LEAKS="${CMAKE_CURRENT_SOURCE_DIR}/ucx_leaks.txt")
target_link_libraries(device_tests PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(device_tests stand_in_driver)

find_program(HALYARD_PATCHELF patchelf)
if(HALYARD_PATCHELF AND EXISTS "${ucx_folder}/../conda-meta" AND CMAKE_BUILD_TYPE STREQUAL Release
    AND NOT HALYARD_SANITIZE AND HALYARD_BUILD_BENCH AND HALYARD_BUILD_EXAMPLES AND TARGET mpi_harness)
  set(name "The GPU bundle runs from a moved folder")
  halyard_add_device_script("${name}"
    bundle_test.sh "${PROJECT_BINARY_DIR}" "${ucx_folder}/.." "${stand_in_folder}")
  set_tests_properties("${name}" PROPERTIES RUN_SERIAL ON)
endif()
