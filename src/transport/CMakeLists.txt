target_sources(halyard_protocol PRIVATE
  copy_choice.cpp
  payload_stream.cpp
  payloads.cpp
  peer_memory.cpp
  socket/records.cpp)
target_sources(halyard_transport PRIVATE
  queue/bypass.cpp
  queue/layout.cpp
  queue/link.cpp
  queue/link_set.cpp
  socket/link.cpp
  socket/link_set.cpp
  ucx/context.cpp
  ucx/cuda_hooks.cpp
  ucx/datatypes.cpp
  ucx/forked_child.cpp
  ucx/imports.cpp
  ucx/ipc_mappings.cpp
  ucx/link.cpp
  ucx/link_closing.cpp
  ucx/process_hooks.cpp
  ucx/registrations.cpp
  ucx/tcp_port.cpp
  ucx/tuning.cpp
  ucx/worker.cpp
  ucx/worker_pool.cpp)
