add_library(bench_report OBJECT report.cpp)
target_include_directories(bench_report PUBLIC . ../examples)
target_link_libraries(bench_report PUBLIC halyard::halyard nlohmann_json::nlohmann_json)

# It does not link Halyard, so that gRPC's processes can use it too.
add_library(bench_follower STATIC calls/follow.cpp calls/load.cpp peer.cpp)
target_include_directories(bench_follower PUBLIC . ../examples)
target_link_libraries(bench_follower PUBLIC nlohmann_json::nlohmann_json Threads::Threads)

set(HALYARD_GRPC_PREFIX "" CACHE PATH "Where gRPC is installed, to build grpc_calls")
if(IS_DIRECTORY "${HALYARD_GRPC_PREFIX}")
  add_subdirectory(calls/grpc EXCLUDE_FROM_ALL)
endif()

add_executable(halyard-bench
  calls/halyard_calls.cpp
  calls/lead.cpp
  calls/results.cpp
  collective_workload.cpp
  collectives.cpp
  halyard_contender.cpp
  main.cpp
  messages.cpp
  raw_ucx.cpp
  transfer/initiator.cpp
  transfer/raw_put.cpp
  transfer/target.cpp
  ucx_contender.cpp
  workload.cpp)
halyard_compile_together(halyard-bench)
target_link_libraries(halyard-bench PRIVATE bench_follower bench_report UCX::UCX CLI11::CLI11)
if(TARGET halyard-run)
  add_dependencies(halyard-bench halyard-run)
endif()

add_executable(scaling scaling.cpp)
target_link_libraries(scaling PRIVATE bench_follower bench_report)

add_executable(network network.cpp)
target_link_libraries(network PRIVATE bench_report OpenSSL::Crypto)

add_executable(switch yardstick/switch.cpp)
target_compile_features(switch PRIVATE cxx_std_20)

if(TARGET halyard::mpi)
  # The yardstick builds its own copies against the other libraries. This one is for the GPU bundle.
  add_executable(contender yardstick/contender.cpp)
  target_link_libraries(contender PRIVATE halyard::mpi ${CMAKE_DL_LIBS})
  add_executable(survivor yardstick/survivor.cpp)
  target_compile_features(survivor PRIVATE cxx_std_20)
  target_link_libraries(survivor PRIVATE halyard::mpi)
  add_executable(mpi_layer mpi_layer.cpp)
  target_link_libraries(mpi_layer PRIVATE bench_report halyard::mpi)

  find_path(HALYARD_VALGRIND_INCLUDE_DIR valgrind/callgrind.h)
  if(HALYARD_VALGRIND_INCLUDE_DIR)
    add_executable(instructions instructions.cpp)
    target_include_directories(instructions SYSTEM PRIVATE "${HALYARD_VALGRIND_INCLUDE_DIR}")
    target_include_directories(instructions PRIVATE ../examples)
    target_link_libraries(instructions PRIVATE halyard::halyard halyard::mpi)
  endif()
endif()
