# gRPC's folder may hold a second copy of OpenSSL, and CMake would warn that it cannot order the two.
set(CMAKE_SKIP_RPATH ON)
list(PREPEND CMAKE_PREFIX_PATH "${HALYARD_GRPC_PREFIX}")
find_package(gRPC REQUIRED CONFIG)

add_executable(grpc_calls clients.cpp main.cpp server.cpp)
target_link_libraries(grpc_calls PRIVATE bench_follower gRPC::grpc++)
target_link_options(grpc_calls PRIVATE "LINKER:-rpath,$<TARGET_FILE_DIR:gRPC::grpc++>")
