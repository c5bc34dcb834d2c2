target_sources(mpi_tests PRIVATE
  communicators_test.cpp
  inter_communicators_test.cpp
  ports_test.cpp
  recovery_cases.cpp)

add_executable(mpi_sessions sessions_program.cpp)
target_link_libraries(mpi_sessions PRIVATE halyard::mpi)

function(halyard_add_groups_test name case)
  halyard_add_script_test("MPI: ${name}"
    bash "${CMAKE_CURRENT_SOURCE_DIR}/groups_test.sh" "$<TARGET_FILE_DIR:mpi_tests>" ${case})
  set_tests_properties("MPI: ${name}" PROPERTIES ENVIRONMENT ${test_environment})
endfunction()

halyard_add_groups_test("Two groups work together and outlast each other" between)
halyard_add_groups_test("Collectives persist and refuse overlapping buffers" collectives)
halyard_add_groups_test("Sessions run before and beside and after the world model" sessions)
halyard_add_groups_test("Groups of one job or of two meet at ports" ports)
