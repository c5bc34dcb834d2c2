target_sources(halyard_protocol PRIVATE
  asio_macros.cpp
  biased_lock.cpp
  block.cpp
  call_status.cpp
  error.cpp
  fork.cpp
  key.cpp
  local_rank.cpp
  log.cpp
  metrics.cpp
  settings.cpp
  text.cpp)
