# Jobs whose ranks have several threads. They matter most under ThreadSanitizer.

if(NOT HALYARD_BUILD_TOOLS)
  return()
endif()

include_directories(..)

function(halyard_add_threaded_job name program)
  foreach(way "shared memory" messages TCP)
    set(environment ${test_environment})
    if(way STREQUAL messages)
      list(APPEND environment HALYARD_SHARED_MEMORY_COLLECTIVES=0)
    elseif(way STREQUAL TCP)
      list(APPEND environment UCX_TLS=tcp,self)
    endif()
    # Unbound, so that a rank's threads really run at the same time.
    add_test(NAME "${name} by ${way}" COMMAND halyard-run -n 3 --no-bind $<TARGET_FILE:${program}>)
    set_tests_properties("${name} by ${way}" PROPERTIES TIMEOUT 180 ENVIRONMENT "${environment}")
  endforeach()
endfunction()

add_executable(threaded_job job_test.cpp)
target_link_libraries(threaded_job PRIVATE halyard::halyard)
halyard_add_threaded_job("Threads of a rank communicate and cancel at once" threaded_job)

if(HALYARD_BUILD_MPI)
  add_executable(threaded_mpi mpi_test.cpp ../mpi/harness.cpp)
  target_link_libraries(threaded_mpi PRIVATE halyard::mpi Threads::Threads)
  halyard_add_threaded_job("MPI: Threads of a rank make calls at once" threaded_mpi)
endif()
