target_sources(mpi_tests PRIVATE
  graphs_test.cpp
  neighbour_collectives_test.cpp
  topology_promises.cpp)

set(name "MPI: Neighbourhood collectives refuse bad input and end when a rank fails")
halyard_add_script_test("${name}"
  bash "${CMAKE_CURRENT_SOURCE_DIR}/neighbours_test.sh" "$<TARGET_FILE_DIR:mpi_tests>")
set_tests_properties("${name}" PROPERTIES ENVIRONMENT ${test_environment})
