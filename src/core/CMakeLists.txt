target_sources(halyard_protocol PRIVATE
  asio_macros.cpp
  biased_lock.cpp
  block.cpp
  error.cpp
  fork.cpp
  key.cpp
  local_rank.cpp
  log.cpp
  settings.cpp
  text.cpp)
