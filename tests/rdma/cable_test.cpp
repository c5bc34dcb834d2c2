// A job of two ranks, each in an emulated machine of its own, whose cable rank 0 cuts. With an
// argument, their cards are not on that cable.

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <cstdlib>
#include <halyard/halyard.hpp>
#include <iostream>
#include <numeric>

#include "rdma/card.hpp"
#include "support/pattern.hpp"
#include "support/process.hpp"

namespace test {
namespace {

using namespace std::chrono_literals;
using halyard::error_code;

constexpr std::size_t kSize = (1 << 20) + 17;

// The port stays up, as it does when a switch further on fails.
void set_cable(bool is_cut) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe,bugprone-command-processor): a fixed command
  EXPECT(std::system(is_cut ? "tc qdisc add dev eth0 root netem loss 100%"
                            : "tc qdisc del dev eth0 root") == 0);
}

void use_rdma_by_default(halyard::Communicator& world) {
  const int other = 1 - world.rank();
  EXPECT(world.connect(other).transport() == halyard::Transport::rdma);
  const CardCounter card;
  Data theirs(kSize);
  world.sendrecv(pattern(kSize, world.rank()), other, 0, theirs, other, 0);
  EXPECT(theirs == pattern(kSize, other));
  std::vector<int> numbers(kSize / sizeof(int));
  std::iota(numbers.begin(), numbers.end(), world.rank());
  world.allreduce(numbers, halyard::sum);
  for (int sum = 1; const int number : numbers) EXPECT(number == std::exchange(sum, sum + 2));
  world.barrier();
  EXPECT(card.has_sent(2 * kSize));
}

void outlast_an_outage(boost::asio::io_context& io, halyard::Communicator& world) {
  Data data = pattern(kSize, world.rank());
  if (world.rank() == 1) {
    world.receive(data, 0, 0);
    EXPECT(data == pattern(kSize, 0));
  } else {
    set_cable(true);
    bool is_mended = false;
    boost::asio::steady_timer outage{io, 10s};
    outage.async_wait([&](const error_code& /*error*/) {
      set_cable(false);
      is_mended = true;
    });
    world.async_send(data, 1, 0, [&](const error_code& error) {
      if (error) throw halyard::system_error{error};
      EXPECT(is_mended);
    });
    io.run();
  }
  world.barrier();
}

// Rank 1 owns the region, and polls only for the open and for the key's renewal.
void time_a_put_out(halyard::Worker& worker, halyard::Communicator& world) {
  const auto region = halyard::Region::allocate(worker, kSize);
  halyard::RegionHandle handle = region.handle();
  world.broadcast(handle, 1);
  const Data data = pattern(kSize);
  if (world.rank() == 0) {
    auto remote = halyard::open_region(world.connect(1), handle);
    EXPECT(remote.path() == halyard::TransferPath::rdma);
    set_cable(true);
    error_code error;
    remote.write(0, data, {.timeout = 1s}, error);
    EXPECT(error == boost::asio::error::timed_out);
    set_cable(false);
    const CardCounter card;
    remote.write(0, data);
    EXPECT(card.has_sent(kSize) && card.messages() < 40);  // By chunks it would be 130.
  }
  world.barrier();
  EXPECT(world.rank() == 0 || std::ranges::equal(region.view().as_span<std::uint8_t>(), data));
}

void fall_back_to_tcp(halyard::Communicator& world) {
  const int other = 1 - world.rank();
  const halyard::Endpoint peer = world.connect(other);
  EXPECT(peer.transport() == halyard::Transport::tcp);
  EXPECT(peer.describe().find("no RDMA because nothing came through it") != std::string::npos);
  EXPECT(peer.describe().find(", encrypted") != std::string::npos);
  Data theirs(kSize);
  world.sendrecv(pattern(kSize, world.rank()), other, 0, theirs, other, 0);
  EXPECT(theirs == pattern(kSize, other));
  world.barrier();
}

void report_a_lasting_cut(halyard::Communicator& world) {
  // Rank 1 is past its last barrier once this has come.
  int word = 0;
  if (world.rank() == 1) {
    world.send(word, 0, 0);
  } else {
    world.receive(word, 1, 0);
    set_cable(true);
  }
  error_code error;
  world.barrier(error);
  if (!error) world.barrier(error);  // Rank 1's part of the first may have come before the cut.
  EXPECT(error == halyard::Error::peer_lost);
}

}  // namespace
}  // namespace test

int main(int argc, char** /*argv*/) try {
  boost::asio::io_context io;
  halyard::Worker worker{halyard::Runtime{}, io.get_executor()};
  halyard::Communicator world = halyard::join(worker);
  if (argc > 1) {
    test::fall_back_to_tcp(world);
    std::cout << "rank " << world.rank() << " has fallen back to TCP\n";
    return 0;
  }
  test::use_rdma_by_default(world);
  test::time_a_put_out(worker, world);
  test::outlast_an_outage(io, world);
  test::report_a_lasting_cut(world);
  std::cout << "rank " << world.rank() << " has passed the tests of the cable\n";
} catch (const std::exception& error) {
  std::cerr << "rdma_cable_test: " << error.what() << '\n';
  return 1;
}
