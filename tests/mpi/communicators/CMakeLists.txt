target_sources(mpi_tests PRIVATE communicators_test.cpp)
