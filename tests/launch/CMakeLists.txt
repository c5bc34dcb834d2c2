# Jobs as their users start them. `./dev launchers` runs the cases that need MPI's launchers.

add_executable(test_rank test_rank.cpp)
target_link_libraries(test_rank PRIVATE halyard::halyard)

set(launchers bash "${CMAKE_CURRENT_SOURCE_DIR}/launchers_test.sh" "$<TARGET_FILE_DIR:test_rank>")
halyard_add_script_test("A program that is started alone is rank 0 of 1" ${launchers} alone)
halyard_add_script_test("A launcher that cannot be reached is an error" ${launchers} unreachable)
halyard_add_script_test("Ranks meet by torchrun's variables and listen only on loopback" ${launchers} torchrun)

if(NOT HALYARD_BUILD_TOOLS)
  return()
endif()

set(run bash "${CMAKE_CURRENT_SOURCE_DIR}/run_test.sh" "$<TARGET_FILE_DIR:test_rank>")
halyard_add_script_test("halyard-run passes on input and arguments and whole lines" ${run} streams)
halyard_add_script_test("halyard-run binds the ranks when they fit" ${run} binding)
halyard_add_script_test("halyard-run names the first real failure" ${run} failures)
halyard_add_script_test("halyard-run passes signals on and gives time to obey" ${run} signals)
halyard_add_script_test("halyard-run leaves no process however it ends" ${run} leftovers)
if(NOT HALYARD_SANITIZE)
  halyard_add_script_test("Each of 64 ranks needs less than 25 MiB" ${run} crowd)
endif()
if(HALYARD_BUILD_EXAMPLES)
  halyard_add_script_test("The examples of jobs get the right results" ${run} examples)
endif()
