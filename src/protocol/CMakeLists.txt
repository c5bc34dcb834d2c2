target_sources(halyard_protocol PRIVATE
  backlog.cpp
  borrower.cpp
  channel.cpp
  credit.cpp
  frame.cpp
  greeting.cpp
  intake.cpp
  link.cpp
  mailbox.cpp
  matcher.cpp
  message_info.cpp
  outbox.cpp
  pulling.cpp
  receiver.cpp
  route.cpp
  sender.cpp)
