add_executable(soak jobs.cpp main.cpp rank.cpp session.cpp)
target_link_libraries(soak PRIVATE halyard_test_processes)
halyard_compile_together(soak)
add_test(NAME "A short soak finds no hang or wrong byte" COMMAND soak 8)
set_tests_properties("A short soak finds no hang or wrong byte" PROPERTIES
  TIMEOUT 180 RUN_SERIAL ON ENVIRONMENT ${test_environment})
