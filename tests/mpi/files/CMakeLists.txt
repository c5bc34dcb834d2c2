target_sources(mpi_tests PRIVATE file_promises_test.cpp files_test.cpp)

foreach(layout one_host tcp hosts)
  set(name "MPI: Files keep their promises (${layout})")
  halyard_add_script_test("${name}"
    bash "${CMAKE_CURRENT_SOURCE_DIR}/files_test.sh" "$<TARGET_FILE_DIR:mpi_tests>" ${layout})
  set_tests_properties("${name}" PROPERTIES ENVIRONMENT ${test_environment})
endforeach()
