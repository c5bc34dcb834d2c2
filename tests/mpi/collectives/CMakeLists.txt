target_sources(mpi_tests PRIVATE
  aliasing_test.cpp
  between_groups_test.cpp
  collectives_test.cpp
  operations_test.cpp
  persistent_collectives_test.cpp)
