target_sources(halyard_protocol PRIVATE
  by_messages/schedule.cpp
  reducer.cpp)

target_sources(halyard PRIVATE
  arguments.cpp
  at_once.cpp
  bare.cpp
  bare_batch.cpp
  bare_receiving.cpp
  by_messages/message_run.cpp
  exchange.cpp
  group.cpp
  inquiry.cpp
  job/board.cpp
  job/door.cpp
  job/job.cpp
  job/mesh.cpp
  job/muster.cpp
  job/notices.cpp
  join.cpp
  on_device/device_buffers.cpp
  on_node/direct_run.cpp
  on_node/node_run.cpp
  on_node/ring.cpp
  requests.cpp
  roster.cpp
  sequencer.cpp
  sharing.cpp
  signature.cpp
  split.cpp
  stages.cpp
  tagged.cpp
  window.cpp
  window_lock.cpp)
