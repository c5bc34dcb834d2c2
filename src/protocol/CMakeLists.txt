target_sources(halyard_protocol PRIVATE
  backlog.cpp
  calls.cpp
  channel.cpp
  credit.cpp
  frame.cpp
  greeting.cpp
  held_sends.cpp
  link.cpp
  mailbox.cpp
  matcher.cpp
  message_info.cpp
  outbox.cpp
  pulling.cpp
  receiver.cpp
  sender.cpp
  stalls.cpp
  streaming.cpp)
