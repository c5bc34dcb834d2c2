target_sources(halyard_protocol PRIVATE
  box.cpp
  device_map.cpp
  queue.cpp
  staging.cpp
  stream.cpp)
