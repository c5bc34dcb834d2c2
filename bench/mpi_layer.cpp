// What the MPI library adds to a ping-pong of 8 bytes. Each of two ranks joins twice.

#include <mpi.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <halyard/halyard.hpp>
#include <iostream>

#include "report.hpp"
#include "run.hpp"

namespace bench {
namespace {

namespace asio = boost::asio;
using Clock = std::chrono::steady_clock;

class Players {
 public:
  enum Way : std::uint8_t { kMpi, kCommunicator, kEndpoint, kWays };

  Players() {
    if (world_.size() != 2) throw std::runtime_error{"start it with halyard-run -n 2"};
    halyard::Listener listener = worker_.listen("127.0.0.1:0");
    std::array<char, 64> address{};
    listener.address().copy(address.data(), address.size() - 1);
    world_.broadcast(address, 0);
    endpoint_ = leads() ? listener.accept() : worker_.connect(address.data());
  }

  [[nodiscard]] bool leads() const { return world_.rank() == 0; }

  /// Microseconds for that many round trips, which both ranks get.
  double play(std::size_t way, std::size_t steps) {
    ball_ = 0;
    world_.barrier();
    const auto start = Clock::now();
    way == kEndpoint ? ::run(io_, play_awaiting(steps)) : play_blocking(way == kMpi, steps);
    double microseconds = std::chrono::duration<double, std::micro>{Clock::now() - start}.count();
    if (ball_ != steps) throw std::runtime_error{"a message was wrong"};
    world_.allreduce(microseconds, halyard::max);
    return microseconds;
  }

 private:
  void play_blocking(bool by_mpi, std::size_t steps) {
    const int other = 1 - world_.rank();
    for (std::size_t stroke = other == 1 ? 0 : 1, end = stroke + (2 * steps); stroke < end;
         ++stroke) {
      if (stroke % 2 == 0) {
        ball_ += static_cast<unsigned>(other);
        by_mpi ? void(MPI_Send(&ball_, 1, MPI_UINT64_T, other, 0, MPI_COMM_WORLD))
               : world_.send(ball_, other, 0);
      } else if (by_mpi) {
        MPI_Recv(&ball_, 1, MPI_UINT64_T, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      } else {
        world_.receive(ball_, other, 0);
      }
    }
  }

  asio::awaitable<void> play_awaiting(std::size_t steps) {
    const halyard::MutableView ball{&ball_, sizeof ball_};
    const bool serves = leads();
    for (std::size_t step = 0; step < steps; ++step) {
      if (!serves) co_await endpoint_.async_receive_data(1, ball);
      ball_ += serves ? 1 : 0;
      co_await endpoint_.async_send_data(1, ball);
      if (serves) co_await endpoint_.async_receive_data(1, ball);
    }
  }

  asio::io_context io_;
  halyard::Worker worker_{halyard::Runtime{}, io_.get_executor()};
  halyard::Communicator world_ = halyard::join(worker_);
  halyard::Endpoint endpoint_;
  std::uint64_t ball_ = 0;
};

void time_layer() {
  constexpr std::size_t turns = 201;
  Players players;
  const Times times = take_turns(Players::kWays, turns, [&](std::size_t way, std::size_t steps) {
    return players.play(way, steps);
  });
  if (!players.leads()) return;
  const Row row{"latency", sizeof(std::uint64_t), times, 2};
  std::cout << "One way, in microseconds. Above 1, MPI is faster.\n";
  print_cells({"MPI", fixed(row.us, 3)}, std::cout);
  for (const auto& [name, rival] :
       {std::pair{"tagged", row.baseline}, {"endpoint", row.third.value_or(Row::Rival{})}})
    print_cells({name, fixed(rival.us, 3), fixed(rival.ratio, 2)}, std::cout);
}

}  // namespace
}  // namespace bench

int main() try {
  MPI_Init(nullptr, nullptr);
  bench::time_layer();
  return MPI_Finalize();
} catch (const std::exception& error) {
  std::cerr << "mpi_layer: " << error.what() << '\n';
  return 1;
}
