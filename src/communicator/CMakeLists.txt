target_sources(halyard PRIVATE
  collective.cpp
  connect.cpp
  held_receive.cpp
  join.cpp
  mpi_support.cpp
  receive.cpp
  recovery.cpp
  segment_collective.cpp
  send.cpp
  sendrecv.cpp
  shrink.cpp
  split.cpp
  state.cpp
  tracing.cpp
  window.cpp
  window_lock.cpp)
