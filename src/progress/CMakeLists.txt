target_sources(halyard_transport PRIVATE
  asio_driver.cpp
  flush_thread.cpp
  loop.cpp
  pending.cpp
  poller.cpp
  scheduler.cpp
  worker_lock.cpp)
