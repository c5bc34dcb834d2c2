target_sources(halyard PRIVATE
  context.cpp
  guest.cpp
  link.cpp
  registrations.cpp
  tuning.cpp
  worker.cpp)
