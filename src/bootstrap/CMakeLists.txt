target_sources(halyard_wire_up PRIVATE
  admission.cpp
  branch.cpp
  environment.cpp
  follower.cpp
  hub.cpp
  launcher.cpp
  master.cpp
  meeting.cpp
  pmi.cpp
  pmix.cpp
  port_lookup.cpp
  posts.cpp
  roll.cpp
  store.cpp
  store_meeting.cpp
  stream.cpp
  tree.cpp)
