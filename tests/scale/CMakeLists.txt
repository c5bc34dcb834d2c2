# Large jobs, simulated and real.

add_library(mock_pmix MODULE mock_pmix.cpp)
target_include_directories(mock_pmix PRIVATE ..)

add_executable(simulate_job
  ../support/process.cpp
  counting.cpp
  mock_pmi.cpp
  network.cpp
  rank.cpp
  simulate_job.cpp)
halyard_compile_together(simulate_job)
target_include_directories(simulate_job PRIVATE ..)
target_link_libraries(simulate_job PRIVATE halyard_wire_up halyard_transport halyard_protocol
  ${CMAKE_DL_LIBS})
foreach(function socket connect accept4 send recv sendmsg)
  target_link_options(simulate_job PRIVATE LINKER:--wrap=${function})
endforeach()
add_dependencies(simulate_job mock_pmix)

set(scale bash "${CMAKE_CURRENT_SOURCE_DIR}/scale_test.sh" "$<TARGET_FILE_DIR:simulate_job>"
  "$<TARGET_FILE:mock_pmix>")

function(halyard_add_long_test name)
  halyard_add_script_test("${name}" ${ARGN})
  set_tests_properties("${name}" PROPERTIES LABELS long RUN_SERIAL ON)
endfunction()

foreach(launcher pmi pmix torchrun)
  halyard_add_script_test("A rank's work to join grows slowly with the job: ${launcher}"
    ${scale} growth ${launcher} 32 320)
  halyard_add_script_test("All ranks of a large job name the one that fails to join: ${launcher}"
    ${scale} failures ${launcher})
  # A sanitizer's shadow memory makes each process several times as large.
  if(NOT HALYARD_SANITIZE)
    halyard_add_long_test("10000 simulated ranks join with 1024 descriptors each: ${launcher}"
      ${scale} growth ${launcher} 10000)
  endif()
endforeach()
halyard_add_script_test("Ranks join in any layout on their hosts" ${scale} layouts)
halyard_add_script_test("A large job forms after a host's ranks have restarted" ${scale} restarts)

if(HALYARD_BUILD_TOOLS)
  halyard_add_script_test("20 real ranks join through a tree" ${scale} real 20)
  add_executable(test_any_source test_any_source.cpp ../support/process.cpp)
  target_include_directories(test_any_source PRIVATE ..)
  target_link_libraries(test_any_source PRIVATE halyard::halyard)
  if(NOT HALYARD_SANITIZE)
    halyard_add_script_test("A receive from any of many ranks dials only some and sees all leave"
      ${scale} any_source leave)
    halyard_add_script_test("Two ranks carry on after all others have left while they computed"
      ${scale} any_source early_leave)
    halyard_add_script_test("A receive from any of many ranks fails when an unwatched one crashes"
      ${scale} any_source crash)
    halyard_add_script_test("Ranks that wait for others hear of a crash between two ranks that have left"
      ${scale} any_source later_crash)
    halyard_add_long_test("256 real ranks join with 1024 descriptors each" ${scale} real 256)
  endif()
endif()
