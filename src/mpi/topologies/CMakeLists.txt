target_sources(halyard_mpi PRIVATE
  graphs.cpp
  neighbour_collectives.cpp
  topologies.cpp)
