add_executable(soak main.cpp session.cpp)
target_link_libraries(soak PRIVATE halyard_test_processes)
add_test(NAME "A short soak finds no hang or wrong byte" COMMAND soak 10)
set_tests_properties("A short soak finds no hang or wrong byte" PROPERTIES
  TIMEOUT 180 PROCESSORS 2 ENVIRONMENT ${test_environment})
