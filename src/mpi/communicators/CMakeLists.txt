target_sources(halyard_mpi PRIVATE
  communicators.cpp
  groups.cpp
  inter_communicators.cpp
  making.cpp
  names.cpp
  ports.cpp
  processes.cpp
  recovery.cpp
  sessions.cpp)
