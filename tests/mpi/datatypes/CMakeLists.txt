target_sources(mpi_tests PRIVATE datatypes_test.cpp portable_types_test.cpp)
