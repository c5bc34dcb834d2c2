# `./dev mpi` also runs these on MPICH's library, and JAX on Halyard's.

add_library(mpi_harness OBJECT harness.cpp)
target_include_directories(mpi_harness PUBLIC ..)
target_link_libraries(mpi_harness PUBLIC halyard::mpi Threads::Threads)

add_executable(mpi_tests
  errors_test.cpp
  interfaces_test.cpp
  own_test.cpp
  queries_test.cpp)
target_link_libraries(mpi_tests PRIVATE mpi_harness)

add_executable(mpi_recovery_tests recovery_test.cpp)
target_link_libraries(mpi_recovery_tests PRIVATE mpi_harness)

function(halyard_add_mpi_test name case)
  halyard_add_script_test("MPI: ${name}"
    bash "${CMAKE_CURRENT_SOURCE_DIR}/jobs_test.sh" "$<TARGET_FILE_DIR:mpi_tests>" ${case})
  set_tests_properties("MPI: ${name}" PROPERTIES ENVIRONMENT ${test_environment})
endfunction()

halyard_add_mpi_test("Programs get the standard's results on 1 to 5 ranks" standard)
halyard_add_mpi_test("They get the same by messages and over TCP" messages_only)
halyard_add_mpi_test("Collectives are right in any memory and over many laps of the ring" rings)
halyard_add_mpi_test("Wrong handles and sizes and ranks that have left are errors" promises)
halyard_add_mpi_test("A receive finds its message behind a million pending sends" million)
halyard_add_mpi_test("A blocked call sleeps" sleeping)
halyard_add_mpi_test("A fatal error or an abort or a death ends the job with its cause" endings)
halyard_add_mpi_test("Survivors see a death and revoke and agree and shrink as in ULFM" recovery)
halyard_add_mpi_test("Under a fatal handler a death ends ranks that wait for live ones" fatal_deaths)
halyard_add_mpi_test("Survivors agree although ranks die while they recover" random_deaths)
if(TARGET survivor)
  halyard_add_mpi_test("The benchmark of recovery survives a kill of each rank" survivor)
endif()
halyard_add_script_test("MPI: The exports follow the table"
  bash "${CMAKE_CURRENT_SOURCE_DIR}/table_test.sh" "$<TARGET_FILE_DIR:halyard_mpi>" "${CMAKE_CXX_COMPILER}")

foreach(part collectives communicators datatypes files messages topologies windows)
  add_subdirectory(${part})
endforeach()
