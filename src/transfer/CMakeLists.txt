target_sources(halyard_protocol PRIVATE
  access.cpp
  batch.cpp
  mapping.cpp)

target_sources(halyard PRIVATE
  errand.cpp
  operations.cpp
  region.cpp
  registration.cpp
  remote.cpp
  server.cpp)
