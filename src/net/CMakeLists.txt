target_sources(halyard_transport PRIVATE
  acceptor.cpp
  address.cpp
  dialer.cpp
  host_watch.cpp
  local_sockets.cpp
  locality.cpp
  psk.cpp
  same_user.cpp
  secure_socket.cpp
  socket.cpp
  tcp.cpp
  tls.cpp)
