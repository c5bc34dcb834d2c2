// The server or the clients of gRPC in `halyard-bench calls --grpc PROGRAM`. As a program of its
// own, it keeps gRPC out of halyard-bench, and UCX's memory hooks out of gRPC.

#include <cstdlib>
#include <iostream>

#include "echo.hpp"

namespace bench::calls {
namespace {

// By default gRPC's own threads read the sockets, and hand each event to the completion queue's
// thread. It is faster if that thread reads them itself, as Halyard's does.
void choose_poller(const Part& part) {
  if (part.way != kGrpcAsync) return;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread yet
  ::setenv("GRPC_EXPERIMENTS", "-event_engine_client,-event_engine_listener", 0);
}

}  // namespace
}  // namespace bench::calls

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error{"run this through halyard-bench calls --grpc PROGRAM"};
  using namespace bench::calls;
  follow(std::stoi(argv[1]), {serve_by_grpc, connect_by_grpc, choose_poller});
} catch (const std::exception& error) {
  std::cerr << "grpc_calls: " << error.what() << '\n';
  return 1;
}
