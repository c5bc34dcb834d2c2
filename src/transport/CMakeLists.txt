target_sources(halyard_protocol PRIVATE
  payload_stream.cpp
  payloads.cpp
  peer_memory.cpp)
target_sources(halyard_transport PRIVATE
  ucx/context.cpp
  ucx/datatypes.cpp
  ucx/forked_child.cpp
  ucx/imports.cpp
  ucx/link.cpp
  ucx/link_closing.cpp
  ucx/process_hooks.cpp
  ucx/registrations.cpp
  ucx/tuning.cpp
  ucx/worker.cpp
  ucx/worker_pool.cpp)
