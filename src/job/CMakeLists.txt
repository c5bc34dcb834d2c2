target_sources(halyard PRIVATE
  connection_table.cpp
  group.cpp
  job.cpp
  local_queues.cpp
  node_control_block.cpp
  rank_connector.cpp
  rank_dialer.cpp
  side_ports.cpp
  wait_set.cpp
  wire_up.cpp)
