add_executable(halyard-bench
  collective_workload.cpp
  collectives.cpp
  halyard_contender.cpp
  main.cpp
  messages.cpp
  peer.cpp
  raw_ucx.cpp
  report.cpp
  transfer/initiator.cpp
  transfer/raw_put.cpp
  transfer/target.cpp
  ucx_contender.cpp
  workload.cpp)
target_include_directories(halyard-bench PRIVATE . ../examples)
target_link_libraries(halyard-bench PRIVATE
  halyard::halyard UCX::UCX CLI11::CLI11 nlohmann_json::nlohmann_json)
if(TARGET halyard-run)
  add_dependencies(halyard-bench halyard-run)
endif()
