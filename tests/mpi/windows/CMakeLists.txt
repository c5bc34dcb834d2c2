target_sources(mpi_tests PRIVATE
  one_sided_test.cpp
  window_promises.cpp
  windows_test.cpp)

foreach(layout shared_memory tcp hosts)
  set(name "MPI: Windows refuse misuse and serve a busy rank and outlive a failed one in the layout ${layout}")
  halyard_add_script_test("${name}"
    bash "${CMAKE_CURRENT_SOURCE_DIR}/windows_test.sh" "$<TARGET_FILE_DIR:mpi_tests>" ${layout})
  set_tests_properties("${name}" PROPERTIES ENVIRONMENT ${test_environment})
endforeach()
