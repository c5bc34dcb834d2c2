// What an event of the trace costs: trace_cost [FILE]
// One rank sends 8 bytes to itself and receives them, with a trace and without. That makes four
// events. In bursts, the thread that writes the file works in the pauses. With no pause, the rank
// goes only as fast as that thread.

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <halyard/halyard.hpp>
#include <iomanip>
#include <iostream>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;
using Nanoseconds = std::chrono::duration<double, std::nano>;

constexpr int kEventsPerRound = 4;

/// The median time of a round.
Nanoseconds time_rounds(const std::string& trace, int rounds, int turns,
                        std::chrono::milliseconds pause) {
  halyard::Settings settings = halyard::Settings::from_environment();
  settings.trace = trace;
  boost::asio::io_context io;
  halyard::Worker worker{halyard::Runtime{settings}, io.get_executor()};
  halyard::Communicator world = halyard::join(worker);
  std::vector<Nanoseconds> times;
  for (int turn = 0; turn < turns; ++turn) {
    const auto start = std::chrono::steady_clock::now();
    for (std::int64_t value = 0; value < rounds; ++value) {
      world.send(value, world.rank(), 0);
      world.receive(value, world.rank(), 0);
    }
    times.push_back(Nanoseconds{std::chrono::steady_clock::now() - start} / rounds);
    std::this_thread::sleep_for(pause);
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void compare(const char* name, const std::string& file, int rounds, int turns,
             std::chrono::milliseconds pause) {
  const double off = time_rounds({}, rounds, turns, pause).count();
  const double on = time_rounds(file, rounds, turns, pause).count();
  std::cout << std::fixed << std::setprecision(0) << name << ": " << off
            << " ns a round with no trace, " << on << " ns with one, so "
            << (on - off) / kEventsPerRound << " ns an event\n";
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string file = argc > 1 ? argv[1] : "/dev/null";
  compare("In bursts", file, 2000, 201, 5ms);
  compare("With no pause", file, 100'000, 7, 0ms);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "trace_cost: " << error.what() << '\n';
  return 1;
}
