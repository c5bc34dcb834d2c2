include(Catch)

# Tests check behaviour, and compile much faster without the last degree of optimisation.
add_compile_options($<$<CONFIG:Release>:-Og>)

# Libraries and programs can share a precompiled header only if they agree on this.
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)

add_library(halyard_test_runner STATIC support/catch_runner.cpp)
target_include_directories(halyard_test_runner PUBLIC .)
target_link_libraries(halyard_test_runner PUBLIC Catch2::Catch2)

add_library(halyard_test_processes STATIC
  ../src/tools/run/pmi_server.cpp
  support/hosts.cpp
  support/job.cpp
  support/process.cpp
  support/proxy.cpp
  support/side.cpp)
target_include_directories(halyard_test_processes PUBLIC . ../src)
target_link_libraries(halyard_test_processes PUBLIC halyard::halyard Catch2::Catch2)
target_precompile_headers(halyard_test_processes PRIVATE support/catch.hpp support/side.hpp)

# UCX's memory hooks take a third of a second to install in each process, and upset sanitizers.
set(test_environment UCX_MEM_MMAP_HOOK_MODE=none)

function(halyard_add_tests target library)
  add_executable(${target} ${ARGN})
  halyard_compile_together(${target})
  target_link_libraries(${target} PRIVATE halyard_test_runner ${library})
  if(library STREQUAL halyard_test_processes AND NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    target_precompile_headers(${target} REUSE_FROM ${library})
  endif()
  set(properties TIMEOUT 180 SKIP_REGULAR_EXPRESSION "SKIPPED because" ENVIRONMENT ${test_environment}
    ${test_properties})
  catch_discover_tests(${target} TEST_SPEC "~[busy]~[long]~[rdma]" ${test_prefix} PROPERTIES ${properties})
  # Two processes that spin for each other take ten times as long without a core each.
  if(target MATCHES "^(messaging|allocation)_tests$")
    catch_discover_tests(${target} TEST_SPEC "[busy]" PROPERTIES ${properties} RUN_SERIAL ON)
  endif()
  # `./dev test` leaves the label `long` to `./dev check`.
  if(target STREQUAL messaging_tests)
    catch_discover_tests(${target} TEST_SPEC "[long]" PROPERTIES ${properties} RUN_SERIAL ON LABELS long)
  endif()
endfunction()

function(halyard_add_script_test name)
  add_test(NAME "${name}" COMMAND ${ARGN})
  set_tests_properties("${name}" PROPERTIES TIMEOUT 600 SKIP_REGULAR_EXPRESSION "SKIPPED because")
  if(HALYARD_SANITIZE)
    set_tests_properties("${name}" PROPERTIES ENVIRONMENT ${test_environment})
  endif()
endfunction()

halyard_add_tests(thread_tests halyard_test_processes
  messaging/shared_port_test.cpp
  messaging/threads_test.cpp
  support/process_main.cpp)
add_subdirectory(threads)
add_subdirectory(transfer)
if(HALYARD_SANITIZE STREQUAL thread)
  add_subdirectory(device)
  return()
endif()

halyard_add_tests(protocol_tests halyard_protocol
  ../src/bootstrap/roll.cpp
  collective/agreement_test.cpp
  collective/reducer_test.cpp
  collective/schedule_test.cpp
  collective/slicing_test.cpp
  core/biased_lock_test.cpp
  core/key_test.cpp
  core/settings_test.cpp
  job/roll_test.cpp
  memory/available_test.cpp
  memory/buffer_test.cpp
  memory/copy_test.cpp
  memory/pieces_test.cpp
  memory/pool_test.cpp
  memory/section_test.cpp
  protocol/call_property_test.cpp
  protocol/channel_test.cpp
  protocol/credit_test.cpp
  protocol/single_copy_test.cpp
  protocol/mailbox_test.cpp
  protocol/model.cpp
  protocol/property_test.cpp
  protocol/push_test.cpp
  protocol/wire_test.cpp
  protocol/zero_copy_test.cpp
  transfer/access_test.cpp
  transport/queue_test.cpp
  transport/records_test.cpp
  support/plain_main.cpp)
target_precompile_headers(protocol_tests PRIVATE support/catch.hpp protocol/rig.hpp)

halyard_add_tests(link_tests halyard_transport
  ../src/job/note_delivery.cpp
  ../src/job/rank_dialer.cpp
  job/note_delivery_test.cpp
  progress/worker_lock_test.cpp
  transport/link_test.cpp
  transport/rma_test.cpp
  transport/tls_test.cpp
  transport/tuning_test.cpp
  support/plain_main.cpp)
target_link_libraries(link_tests PRIVATE halyard_protocol)

halyard_add_tests(messaging_tests halyard_test_processes
  messaging/bad_input_test.cpp
  messaging/bounds_test.cpp
  messaging/call_test.cpp
  messaging/cancel_test.cpp
  messaging/close_test.cpp
  messaging/connect_test.cpp
  messaging/data_test.cpp
  messaging/death_test.cpp
  messaging/delivery_test.cpp
  messaging/destruction_test.cpp
  messaging/flow_test.cpp
  messaging/giving_back_test.cpp
  messaging/hosts_test.cpp
  messaging/listener_test.cpp
  messaging/shared_buffer_test.cpp
  messaging/token_test.cpp
  messaging/trust_test.cpp
  support/process_main.cpp)

halyard_add_tests(service_tests halyard_test_processes
  messaging/deadline_test.cpp
  messaging/drain_test.cpp
  messaging/metrics_test.cpp
  messaging/serving_test.cpp
  messaging/stream_test.cpp
  support/process_main.cpp)

halyard_add_tests(collective_tests halyard_test_processes
  collective/across_hosts_test.cpp
  collective/failure_test.cpp
  collective/reference_test.cpp
  collective/resources_test.cpp
  communicator/communicator_test.cpp
  communicator/distributed_window_test.cpp
  communicator/neighbourhood_test.cpp
  communicator/window_test.cpp
  job/keep_alive_test.cpp
  job/leave_test.cpp
  job/meeting_test.cpp
  job/queue_test.cpp
  job/survival_test.cpp
  job/trust_test.cpp
  support/process_main.cpp)

halyard_add_tests(recovery_tests halyard_test_processes
  communicator/partition_test.cpp
  communicator/recovery_test.cpp
  support/process_main.cpp)

halyard_add_tests(join_tests halyard_test_processes
  communicator/grow_test.cpp
  communicator/join_test.cpp
  support/process_main.cpp)

# It reaches into a connection, whose functions the library does not export.
halyard_add_tests(crash_tests halyard_test_processes
  ../src/progress/poller.cpp
  job/crash_test.cpp
  support/process_main.cpp)
target_link_libraries(crash_tests PRIVATE halyard_protocol)
if(HALYARD_SANITIZE MATCHES undefined)
  target_compile_options(crash_tests PRIVATE -fno-sanitize=vptr) # Nor does it export its type.
endif()

# It replaces malloc, which a sanitizer does too.
if(NOT HALYARD_SANITIZE)
  halyard_add_tests(allocation_tests halyard_test_processes
    messaging/allocation_test.cpp
    support/process_main.cpp)
endif()

# Only the fuzz preset links it, but every build keeps it compiling.
add_library(halyard_fuzz_target OBJECT fuzz/decoders.cpp fuzz/wire_up.cpp
  ../src/bootstrap/posts.cpp ../src/bootstrap/roll.cpp ../src/job/directory.cpp)
target_include_directories(halyard_fuzz_target PRIVATE .)
target_link_libraries(halyard_fuzz_target PUBLIC halyard_protocol)
if(HALYARD_SANITIZE MATCHES fuzzer)
  add_executable(fuzz_decoders)
  target_link_libraries(fuzz_decoders PRIVATE halyard_fuzz_target halyard_protocol)
  target_link_options(fuzz_decoders PRIVATE -fsanitize=fuzzer)
endif()

if(HALYARD_BUILD_MPI AND HALYARD_BUILD_TOOLS)
  add_subdirectory(mpi)
endif()
add_subdirectory(device)
add_subdirectory(diagnosis)
add_subdirectory(guest)
add_subdirectory(launch)
add_subdirectory(package)
add_subdirectory(rdma)
add_subdirectory(scale)
add_subdirectory(soak)
add_subdirectory(trace)
