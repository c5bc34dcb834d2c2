target_sources(halyard_mpi PRIVATE
  accesses.cpp
  elements.cpp
  epochs.cpp
  standby.cpp
  synchronisation.cpp
  windows.cpp)
