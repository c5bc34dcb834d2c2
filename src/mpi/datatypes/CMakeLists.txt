target_sources(halyard_mpi PRIVATE
  derived_types.cpp
  packing.cpp
  predefined_types.cpp
  type_map.cpp
  type_queries.cpp)
