target_sources(halyard_mpi PRIVATE
  collectives.cpp
  reducing.cpp)
