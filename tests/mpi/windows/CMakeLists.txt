target_sources(mpi_tests PRIVATE
  one_sided_test.cpp
  window_promises.cpp
  windows_test.cpp)

set(name "MPI: Windows refuse misuse and serve while their owner computes and end when a rank fails")
halyard_add_script_test("${name}"
  bash "${CMAKE_CURRENT_SOURCE_DIR}/windows_test.sh" "$<TARGET_FILE_DIR:mpi_tests>")
set_tests_properties("${name}" PROPERTIES ENVIRONMENT ${test_environment})
