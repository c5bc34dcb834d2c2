# Halyard inside other people's programs, and on their machines.

halyard_add_tests(guest_tests halyard_test_processes
  guest_test.cpp
  ../support/process_main.cpp)
