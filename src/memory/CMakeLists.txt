target_sources(halyard_protocol PRIVATE
  available.cpp
  buffer.cpp
  copy.cpp
  cuda/allocation.cpp
  cuda/device_wide.cpp
  cuda/driver.cpp
  cuda/programs_copies.cpp
  device.cpp
  kind.cpp
  pool.cpp
  retired.cpp
  shared_arena.cpp
  shared_file.cpp
  shared_segment.cpp)
