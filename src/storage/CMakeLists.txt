# Only the MPI library uses this layer.
target_sources(halyard_mpi PRIVATE
  posix_file.cpp
  shared_pointer.cpp
  two_phase.cpp)
