target_sources(halyard_transport PRIVATE
  acceptor.cpp
  address.cpp
  dialer.cpp
  kernel_queues.cpp
  local_sockets.cpp
  locality.cpp
  socket.cpp)
