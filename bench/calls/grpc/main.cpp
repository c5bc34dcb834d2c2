// The server or the clients of gRPC in `halyard-bench calls --grpc PROGRAM`. As a program of its
// own, it keeps gRPC out of halyard-bench, and UCX's memory hooks out of gRPC.

#include <iostream>

#include "echo.hpp"

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error{"run this through halyard-bench calls --grpc PROGRAM"};
  using namespace bench::calls;
  follow(std::stoi(argv[1]), {serve_by_grpc, connect_by_grpc});
} catch (const std::exception& error) {
  std::cerr << "grpc_calls: " << error.what() << '\n';
  return 1;
}
