target_sources(halyard PRIVATE
  launcher.cpp
  master.cpp
  pmi.cpp
  pmix.cpp
  stream.cpp)
