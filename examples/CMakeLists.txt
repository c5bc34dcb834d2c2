foreach(example ping_pong heat key_value kv_handoff shared_window training)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE halyard::halyard CLI11::CLI11)
endforeach()
halyard_embed_kernels(heat heat_step.cu heat_step_image)

add_executable(stuck stuck.cpp)
target_link_libraries(stuck PRIVATE halyard::halyard CLI11::CLI11)
