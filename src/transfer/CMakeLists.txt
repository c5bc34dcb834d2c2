target_sources(halyard_protocol PRIVATE
  access.cpp
  batch.cpp
  extent_table.cpp
  gate.cpp
  grant_mapping.cpp
  mapped_memory.cpp
  mapping.cpp
  region_store.cpp)
target_sources(halyard PRIVATE
  access_call.cpp
  flush.cpp
  grant.cpp
  granted_extents.cpp
  operations.cpp
  other_workers.cpp
  peer.cpp
  rdma_peer.cpp
  rdma_transfer.cpp
  region.cpp
  registration.cpp
  remote.cpp
  server.cpp
  target.cpp
  transfer_operation.cpp)
