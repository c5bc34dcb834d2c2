target_sources(halyard_protocol PRIVATE
  access.cpp
  batch.cpp
  mapped_memory.cpp
  mapping.cpp
  region_store.cpp)
target_sources(halyard PRIVATE
  operations.cpp
  region.cpp
  registration.cpp
  remote.cpp
  server.cpp
  transfer_operation.cpp)
