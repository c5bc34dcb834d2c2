# These need an RDMA device, so ctest does not know them. run.sh runs them in an emulated machine.

add_executable(rdma_tests counts_test.cpp rdma_test.cpp region_test.cpp ../support/process_main.cpp)
target_link_libraries(rdma_tests PRIVATE halyard_test_runner halyard_test_processes)
if(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
  target_precompile_headers(rdma_tests REUSE_FROM halyard_test_processes)
endif()

add_executable(rdma_cable_test cable_test.cpp)
target_link_libraries(rdma_cable_test PRIVATE halyard_test_processes)
add_dependencies(rdma_tests rdma_cable_test link_tests messaging_tests soak service_tests transfer_tests)

if(TARGET device_tests)
  target_compile_definitions(rdma_tests PRIVATE STAND_IN_FOLDER="$<TARGET_FILE_DIR:stand_in_driver>")
  add_dependencies(rdma_tests stand_in_driver)
endif()
