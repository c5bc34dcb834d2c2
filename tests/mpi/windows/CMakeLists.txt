target_sources(mpi_tests PRIVATE windows_test.cpp)
