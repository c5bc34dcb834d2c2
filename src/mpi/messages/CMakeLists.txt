target_sources(halyard_mpi PRIVATE
  buffered_sends.cpp
  completing.cpp
  data.cpp
  exchanges.cpp
  generalised_requests.cpp
  messages.cpp
  partitioned.cpp
  request.cpp
  statuses.cpp
  type_walker.cpp)
