target_sources(halyard_protocol PRIVATE
  borrower.cpp
  channel.cpp
  frame.cpp
  greeting.cpp
  intake.cpp
  link.cpp
  mailbox.cpp
  matcher.cpp
  message_info.cpp
  outbox.cpp
  receiver.cpp
  route.cpp
  sender.cpp)
