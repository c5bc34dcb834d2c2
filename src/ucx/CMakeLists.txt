target_sources(halyard PRIVATE
  context.cpp
  datatypes.cpp
  forked_child.cpp
  guest.cpp
  imports.cpp
  link.cpp
  registrations.cpp
  tuning.cpp
  worker.cpp)
