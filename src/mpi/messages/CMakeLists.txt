target_sources(halyard_mpi PRIVATE
  completing.cpp
  data.cpp
  messages.cpp
  request.cpp
  statuses.cpp)
