target_sources(mpi_tests PRIVATE messages_test.cpp short_cuts_test.cpp)
