target_sources(halyard_protocol PRIVATE
  box.cpp
  copy_pieces.cpp
  device_map.cpp
  hold.cpp
  own_kernel.cpp
  profiler_range.cpp
  queue.cpp
  staging.cpp
  stream.cpp)
if(HALYARD_NVTX_INCLUDE_DIR)
  target_include_directories(halyard_protocol SYSTEM PRIVATE "${HALYARD_NVTX_INCLUDE_DIR}")
  target_compile_definitions(halyard_protocol PRIVATE HALYARD_HAS_NVTX)
endif()
