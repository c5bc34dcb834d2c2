target_sources(halyard_wire_up PRIVATE
  address_book.cpp
  directory.cpp
  node_control_block.cpp
  side_ports.cpp
  wire_up.cpp)

target_sources(halyard PRIVATE
  connection_notes.cpp
  connection_table.cpp
  crash_detector.cpp
  group.cpp
  header_messages.cpp
  inquest.cpp
  job.cpp
  keep_alives.cpp
  local_queues.cpp
  note_courier.cpp
  note_delivery.cpp
  port_watch.cpp
  rank_connector.cpp
  rank_dialer.cpp
  wait_set.cpp)
