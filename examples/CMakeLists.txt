foreach(example ping_pong key_value shared_window training)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE halyard::halyard CLI11::CLI11)
endforeach()
