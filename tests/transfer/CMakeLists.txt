halyard_add_tests(transfer_tests halyard_test_processes
  flush_test.cpp
  mapping_test.cpp
  owner.cpp
  region_test.cpp
  scenario_test.cpp
  ../support/process_main.cpp)
