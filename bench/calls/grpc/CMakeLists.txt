list(PREPEND CMAKE_PREFIX_PATH "${HALYARD_GRPC_PREFIX}")
find_package(gRPC REQUIRED CONFIG)

add_executable(grpc_calls clients.cpp main.cpp server.cpp)
target_link_libraries(grpc_calls PRIVATE bench_follower gRPC::grpc++)
