// Rank 0 waits for a message, and prints how the receive ended. The argument says
// what happens meanwhile:
//
//   leave        All others leave. Rank 0 also prints how many it dialled at first.
//   early_leave  All but ranks 0 and 1 leave while those compute. Rank 1 sends some seconds later.
//   crash        Ranks 4 and 6 leave. Rank 5, which was connected only to them, crashes at once.
//   later_crash  It crashes once it has new connections, and rank 0 watches nobody but hears of it.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <csignal>
#include <halyard/halyard.hpp>
#include <iostream>
#include <set>
#include <thread>

#include "support/process.hpp"

namespace {

void await_end_of(halyard::Communicator& world, int rank) {
  int never = 0;
  halyard::error_code error;
  world.receive(never, rank, 0, error);
  EXPECT(error);
}

// A socket that is the link to a rank probes, and unlike one in a handshake has no time limit.
std::set<ino_t> open_links() {
  std::set<ino_t> links;
  for (int socket = 0; socket < 1024; ++socket) {
    int probes = 0;
    int limit = -1;
    socklen_t size = sizeof limit;
    ::getsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &probes, &size);
    ::getsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &limit, &size);
    struct stat status{};
    if (probes != 0 && limit == 0 && ::fstat(socket, &status) == 0) links.insert(status.st_ino);
  }
  return links;
}

// Uses only the connections between neighbours in rank order, which exist from the join.
void stage_crash(boost::asio::io_context& io, halyard::Communicator& world, bool is_later) {
  const int rank = world.rank();
  int go = 0;
  if (rank > 0 && rank <= 6) world.receive(go, rank - 1, 1);
  const std::set<ino_t> old_links = open_links();
  if (rank < 6) world.send(go, rank + 1, 1);
  if (rank == 5) world.send(go, 4, 1);
  if (rank == 4) world.receive(go, 5, 1);
  if (rank == 0 || rank == 4 || rank == 6) return;
  if (rank != 5) return await_end_of(world, rank < 4 ? rank - 1 : (rank + 1) % world.size());
  await_end_of(world, 4);
  await_end_of(world, 6);
  // Rank 5 dials rank 3, and rank 7 dials rank 5.
  if (is_later) {
    world.async_receive(go, 5, 0, [](auto&&... /*outcome*/) {});
    const auto is_new = [&](ino_t link) { return !old_links.contains(link); };
    while (std::ranges::count_if(open_links(), is_new) != 2)
      io.run_for(std::chrono::milliseconds{1});
  }
  std::ignore = std::raise(SIGKILL);
}

void stage_early_leave(boost::asio::io_context& io, halyard::Communicator& world) {
  constexpr std::chrono::seconds a_while{3};
  if (world.rank() > 1) return;
  std::this_thread::sleep_for(a_while);
  if (world.rank() == 0) return;
  int message = 0;
  world.async_receive(message, 0, 0, {.timeout = a_while}, [](auto&&... /*outcome*/) {});
  io.run();
  world.send(message, 0, 0);
}

}  // namespace

int main(int argc, char** argv) try {
  EXPECT(argc == 2);
  const std::string event = argv[1];
  boost::asio::io_context io;
  halyard::Worker worker{halyard::Runtime{}, io.get_executor()};
  halyard::Communicator world = halyard::join(worker);
  if (event.ends_with("leave")) world.barrier();
  if (event == "early_leave") stage_early_leave(io, world);
  int never = 0;
  const auto print = [](halyard::error_code error, auto&&...) {
    std::cout << "received: " << error.message() << '\n';
  };
  if (world.rank() == 0 && event != "later_crash") {
    const std::size_t before = test::open_descriptors();
    world.async_receive(never, halyard::any_source, 0, print);
    std::cout << "dialled " << test::open_descriptors() - before << '\n';
  }
  if (event == "leave") world.barrier();
  if (event.ends_with("crash")) stage_crash(io, world, event == "later_crash");
  if (world.rank() == 0 && event == "later_crash") {
    for (halyard::error_code error; world.failed_ranks().empty();)
      world.probe(1, 0, {.timeout = std::chrono::milliseconds{5}}, error);
    world.async_receive(never, world.failed_ranks().front(), 0, print);
  }
  io.restart();
  io.run();
} catch (const std::exception& error) {
  std::cerr << std::string{"test_any_source: "} + error.what() + '\n';
  return 1;
}
