target_sources(halyard_protocol PRIVATE
  access.cpp
  batch.cpp
  mapped_memory.cpp
  mapping.cpp
  region_store.cpp)
target_sources(halyard PRIVATE
  access_call.cpp
  operations.cpp
  peer.cpp
  rdma_peer.cpp
  rdma_transfer.cpp
  region.cpp
  registration.cpp
  remote.cpp
  server.cpp
  transfer_operation.cpp)
