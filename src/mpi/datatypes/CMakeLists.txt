target_sources(halyard_mpi PRIVATE
  derived_types.cpp
  external32.cpp
  fortran_kinds.cpp
  packing.cpp
  predefined_types.cpp
  stored_types.cpp
  type_map.cpp
  type_queries.cpp)
