target_sources(halyard_protocol PRIVATE
  algorithms/doubling.cpp
  algorithms/pairwise.cpp
  algorithms/ring.cpp
  algorithms/schedule.cpp
  algorithms/tree.cpp
  reducer.cpp)
target_sources(halyard PRIVATE
  arguments.cpp
  failure_agreement.cpp
  failures.cpp
  idle_memory.cpp
  message_run.cpp
  notices.cpp
  on_device/device_buffers.cpp
  on_node/direct_run.cpp
  on_node/node_run.cpp
  on_node/offers.cpp
  on_node/ring.cpp
  planner.cpp
  scratch.cpp
  sequencer.cpp
  signature.cpp
  stall_detector.cpp)
