target_sources(halyard_protocol PRIVATE
  block.cpp
  error.cpp
  local_rank.cpp
  log.cpp
  settings.cpp
  text.cpp)
