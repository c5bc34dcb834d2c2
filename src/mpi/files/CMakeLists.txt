target_sources(halyard_mpi PRIVATE)
