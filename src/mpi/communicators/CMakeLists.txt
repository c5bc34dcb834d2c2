target_sources(halyard_mpi PRIVATE
  communicators.cpp
  groups.cpp
  inter_communicators.cpp
  processes.cpp
  recovery.cpp)
