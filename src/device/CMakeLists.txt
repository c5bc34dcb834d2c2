target_sources(halyard_protocol PRIVATE
  box.cpp
  copy_pieces.cpp
  device_map.cpp
  hold.cpp
  own_kernel.cpp
  queue.cpp
  staging.cpp
  stream.cpp)
