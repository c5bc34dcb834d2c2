target_sources(mpi_tests PRIVATE
  buffered_sends_test.cpp
  exchanges_test.cpp
  generalised_requests_test.cpp
  messages_test.cpp
  partitioned_test.cpp
  short_cuts_test.cpp
  streamed_gaps_test.cpp)

set(name "MPI: Buffered and partitioned and streamed messages keep their promises on each link")
halyard_add_script_test("${name}"
  bash "${CMAKE_CURRENT_SOURCE_DIR}/promises_test.sh" "$<TARGET_FILE_DIR:mpi_tests>")
set_tests_properties("${name}" PROPERTIES ENVIRONMENT ${test_environment})
