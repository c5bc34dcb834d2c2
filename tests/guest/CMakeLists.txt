# Halyard inside other people's programs, and on their machines.

halyard_add_tests(guest_tests halyard_test_processes
  block_cache_test.cpp
  fork_test.cpp
  guest_test.cpp
  host_settings_test.cpp
  system_v_test.cpp
  ../support/process_main.cpp)
target_link_libraries(guest_tests PRIVATE UCX::UCX)


# These link and preload without the sanitizers' libraries.
if(HALYARD_SANITIZE)
  return()
endif()

set(linking bash "${CMAKE_CURRENT_SOURCE_DIR}/linking_test.sh" "$<TARGET_FILE_DIR:guest_tests>"
  "$<TARGET_FILE:halyard>" "${CMAKE_CXX_COMPILER}"
  "${PROJECT_SOURCE_DIR}/include:${PROJECT_BINARY_DIR}/include:${BoostHeaders_INCLUDE_DIR}")
halyard_add_script_test("A program with other Asio macros than the library fails to link and says which"
  ${linking} asio_macros)
halyard_add_script_test("A program that only links the library keeps its signals" ${linking} signals)
halyard_add_script_test("The libraries take at most 64 bytes of static thread-local storage" ${linking} static_tls)
if(HALYARD_BUILD_TOOLS)
  halyard_add_script_test("An older UCX than the library was built with works or is named" ${linking} older_ucx)
endif()
