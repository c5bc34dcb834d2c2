include(Catch)

# Tests check behaviour, and compile much faster without the last degree of optimisation.
add_compile_options($<$<CONFIG:Release>:-Og>)

add_library(halyard_test_runner STATIC support/catch_runner.cpp)
target_include_directories(halyard_test_runner PUBLIC .)
target_link_libraries(halyard_test_runner PUBLIC Catch2::Catch2)

function(halyard_add_tests target)
  add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE halyard_test_runner)
  # UCX's memory hooks take a third of a second to install in each process, and upset sanitizers.
  catch_discover_tests(${target} PROPERTIES
    TIMEOUT 300
    SKIP_REGULAR_EXPRESSION "SKIPPED because"
    ENVIRONMENT UCX_MEM_MMAP_HOOK_MODE=none)
endfunction()

halyard_add_tests(protocol_tests
  core/settings_test.cpp
  memory/pieces_test.cpp
  protocol/channel_test.cpp
  protocol/wire_test.cpp
  support/plain_main.cpp)
target_link_libraries(protocol_tests PRIVATE halyard_protocol)

add_library(halyard_test_processes STATIC support/process.cpp support/side.cpp)
target_include_directories(halyard_test_processes PUBLIC .)
target_link_libraries(halyard_test_processes PUBLIC halyard::halyard)

halyard_add_tests(messaging_tests
  messaging/bad_input_test.cpp
  messaging/call_test.cpp
  messaging/close_test.cpp
  messaging/connect_test.cpp
  messaging/data_test.cpp
  messaging/flow_test.cpp
  messaging/token_test.cpp
  support/process_main.cpp)
target_link_libraries(messaging_tests PRIVATE halyard_test_processes)

# It replaces malloc, which a sanitizer does too.
if(NOT HALYARD_SANITIZE)
  halyard_add_tests(allocation_tests messaging/allocation_test.cpp support/process_main.cpp)
  target_link_libraries(allocation_tests PRIVATE halyard_test_processes)
endif()

add_subdirectory(package)
