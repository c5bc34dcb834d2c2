target_sources(halyard PRIVATE
  environment.cpp
  launcher.cpp
  master.cpp
  pmi.cpp
  pmix.cpp
  stream.cpp)
