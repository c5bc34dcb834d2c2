target_sources(halyard_mpi PRIVATE
  aliasing.cpp
  collectives.cpp
  persistent.cpp
  reducing.cpp)
