target_sources(halyard_mpi PRIVATE
  communicators.cpp
  groups.cpp
  recovery.cpp)
