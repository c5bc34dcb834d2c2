target_sources(halyard_protocol PRIVATE
  file.cpp
  recorder.cpp
  timeline.cpp)
