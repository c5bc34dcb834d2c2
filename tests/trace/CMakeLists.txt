halyard_add_tests(trace_tests halyard_test_processes trace_test.cpp ../support/process_main.cpp)
target_link_libraries(trace_tests PRIVATE nlohmann_json::nlohmann_json)
