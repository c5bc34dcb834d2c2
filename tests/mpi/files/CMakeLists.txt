target_sources(mpi_tests PRIVATE file_promises_test.cpp files_test.cpp)

function(halyard_add_file_test name case)
  halyard_add_script_test("MPI: ${name}"
    bash "${CMAKE_CURRENT_SOURCE_DIR}/files_test.sh" "$<TARGET_FILE_DIR:mpi_tests>" ${case})
  set_tests_properties("MPI: ${name}" PROPERTIES ENVIRONMENT ${test_environment})
endfunction()

halyard_add_file_test("Files keep their promises on one host" one_host)
halyard_add_file_test("Files keep their promises over TCP" tcp)
