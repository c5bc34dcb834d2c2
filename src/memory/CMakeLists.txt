target_sources(halyard_protocol PRIVATE
  available.cpp
  box.cpp
  buffer.cpp
  copy.cpp
  cuda/allocation.cpp
  cuda/driver.cpp
  cuda/stream.cpp
  device.cpp
  device_map.cpp
  kind.cpp
  pool.cpp
  queue.cpp
  retired.cpp
  shared_arena.cpp
  shared_segment.cpp
  staging.cpp)
