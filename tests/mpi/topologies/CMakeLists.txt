target_sources(mpi_tests PRIVATE)
