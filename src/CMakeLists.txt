string(REPLACE . " * 1000 + " HALYARD_BOOST_RELEASE ${BoostHeaders_VERSION})
math(EXPR HALYARD_BOOST_RELEASE "${HALYARD_BOOST_RELEASE}")
configure_file(../include/halyard/core/version.hpp.in
  "${PROJECT_BINARY_DIR}/include/halyard/core/version.hpp" @ONLY)

set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE ${halyard_link_time_optimisation})
add_compile_options(-fno-plt -fno-semantic-interposition)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # GCC would clear small structures with `rep stos`, whose start alone takes some 10 ns.
  add_compile_options($<$<CONFIG:Release>:-mmemset-strategy=vector_loop:256:noalign,libcall:-1:noalign>)
endif()

# What needs no UCX. Its tests link it alone, which proves that.
add_library(halyard_protocol OBJECT
  core/block.cpp
  core/error.cpp
  core/local_rank.cpp
  core/log.cpp
  core/settings.cpp
  core/text.cpp
  memory/available.cpp
  memory/box.cpp
  memory/buffer.cpp
  memory/copy.cpp
  memory/cuda/allocation.cpp
  memory/cuda/driver.cpp
  memory/cuda/stream.cpp
  memory/device.cpp
  memory/device_map.cpp
  memory/kind.cpp
  memory/pool.cpp
  memory/queue.cpp
  memory/retired.cpp
  memory/shared_arena.cpp
  memory/shared_segment.cpp
  memory/staging.cpp
  protocol/borrower.cpp
  protocol/channel.cpp
  protocol/frame.cpp
  protocol/greeting.cpp
  protocol/intake.cpp
  protocol/link.cpp
  protocol/mailbox.cpp
  protocol/matcher.cpp
  protocol/message_info.cpp
  protocol/outbox.cpp
  protocol/receiver.cpp
  protocol/route.cpp
  protocol/sender.cpp
  transfer/access.cpp
  transfer/batch.cpp
  transfer/mapping.cpp
  collective/by_messages/schedule.cpp
  collective/reducer.cpp)
target_include_directories(halyard_protocol PUBLIC
  . "${PROJECT_SOURCE_DIR}/include" "${PROJECT_BINARY_DIR}/include")
target_link_libraries(halyard_protocol PUBLIC halyard::boost Threads::Threads ${CMAKE_DL_LIBS})
# Compiled in, so that the library asks nothing of the program's own spdlog, fmt or libstdc++.
target_include_directories(halyard_protocol SYSTEM PRIVATE
  $<TARGET_PROPERTY:spdlog::spdlog_header_only,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(halyard_protocol PRIVATE FMT_HEADER_ONLY
  $<FILTER:$<TARGET_PROPERTY:spdlog::spdlog_header_only,INTERFACE_COMPILE_DEFINITIONS>,INCLUDE,^SPDLOG>)

add_library(halyard SHARED
  ucx/context.cpp
  ucx/guest.cpp
  ucx/link.cpp
  ucx/registrations.cpp
  ucx/tuning.cpp
  ucx/worker.cpp
  messaging/asio_driver.cpp
  messaging/blocking.cpp
  messaging/connect/acceptor.cpp
  messaging/connect/dialer.cpp
  messaging/connect/handshake.cpp
  messaging/connection.cpp
  messaging/device_wait.cpp
  messaging/engine.cpp
  messaging/handles.cpp
  messaging/loop/gate.cpp
  messaging/loop/loop.cpp
  messaging/loop/poller.cpp
  messaging/net/address.cpp
  messaging/net/locality.cpp
  messaging/net/socket.cpp
  messaging/operations.cpp
  messaging/pending.cpp
  messaging/port_pool.cpp
  messaging/progress_thread.cpp
  messaging/report.cpp
  messaging/requests.cpp
  messaging/runtime.cpp
  messaging/subscription.cpp
  messaging/worker.cpp
  transfer/errand.cpp
  transfer/operations.cpp
  transfer/region.cpp
  transfer/registration.cpp
  transfer/remote.cpp
  transfer/server.cpp
  bootstrap/launcher.cpp
  bootstrap/master.cpp
  bootstrap/pmi.cpp
  bootstrap/pmix.cpp
  bootstrap/stream.cpp
  collective/arguments.cpp
  collective/at_once.cpp
  collective/bare.cpp
  collective/bare_batch.cpp
  collective/bare_receiving.cpp
  collective/by_messages/message_run.cpp
  collective/exchange.cpp
  collective/group.cpp
  collective/inquiry.cpp
  collective/job/board.cpp
  collective/job/door.cpp
  collective/job/job.cpp
  collective/job/mesh.cpp
  collective/job/muster.cpp
  collective/job/notices.cpp
  collective/join.cpp
  collective/on_device/device_buffers.cpp
  collective/on_node/direct_run.cpp
  collective/on_node/node_run.cpp
  collective/on_node/ring.cpp
  collective/requests.cpp
  collective/roster.cpp
  collective/sequencer.cpp
  collective/sharing.cpp
  collective/signature.cpp
  collective/split.cpp
  collective/stages.cpp
  collective/tagged.cpp
  collective/window.cpp
  collective/window_lock.cpp)
# Beside another layer's requests, these would have theirs instantiated in the wrong file.
set_source_files_properties(transfer/operations.cpp transfer/region.cpp transfer/remote.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_library(halyard::halyard ALIAS halyard)
halyard_embed_kernels(halyard collective/on_device/reduce.cu halyard_reduce_image)
halyard_compile_together(halyard_protocol halyard)
# Sources stay compatible, but the headers share layouts with the library, and those may change.
set_target_properties(halyard PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(halyard PUBLIC cxx_std_20)
target_include_directories(halyard PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${PROJECT_BINARY_DIR}/include>"
  "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_link_libraries(halyard
  PUBLIC halyard::boost Threads::Threads
  PRIVATE $<BUILD_INTERFACE:halyard_protocol> UCX::UCX)
if(halyard_ucx_run_path)
  # conda's linker looks for a library's own dependencies only where this points.
  target_link_options(halyard INTERFACE "$<BUILD_INTERFACE:LINKER:-rpath-link,${halyard_ucx_run_path}>")
endif()
# Fork and log handlers point into the library for the rest of the process's life.
target_link_options(halyard PRIVATE LINKER:-z,nodelete)

if(HALYARD_BUILD_MPI)
  add_subdirectory(mpi)
endif()

if(HALYARD_BUILD_TOOLS)
  add_executable(halyard-info tools/info.cpp)
  target_link_libraries(halyard-info PRIVATE halyard::halyard CLI11::CLI11)

  # It does not link the library, which would load UCX.
  add_executable(halyard-run
    tools/run/family.cpp
    tools/run/main.cpp
    tools/run/output.cpp
    tools/run/placement.cpp
    tools/run/pmi_server.cpp
    tools/run/spawn.cpp
    tools/run/supervisor.cpp)
  target_include_directories(halyard-run PRIVATE . ../include)
  target_compile_definitions(halyard-run PRIVATE HALYARD_VERSION="${PROJECT_VERSION}")
  target_link_libraries(halyard-run PRIVATE halyard::boost CLI11::CLI11)
  halyard_compile_together(halyard-run)
endif()
