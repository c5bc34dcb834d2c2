foreach(example ping_pong key_value)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE halyard::halyard CLI11::CLI11)
endforeach()
