target_sources(mpi_tests PRIVATE collectives_test.cpp operations_test.cpp)
