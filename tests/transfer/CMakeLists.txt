halyard_add_tests(transfer_tests halyard_test_processes
  flush_test.cpp
  gate_test.cpp
  grant_test.cpp
  mapping_test.cpp
  owner.cpp
  region_flush_test.cpp
  region_test.cpp
  scenario_test.cpp
  workers_test.cpp
  ../support/process_main.cpp)
