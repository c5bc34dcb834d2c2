target_sources(halyard_mpi PRIVATE
  topologies.cpp)
