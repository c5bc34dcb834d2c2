// A job with a fault of your choice, to practise on. In each step the ranks compute, pass a halo
// round a ring, and sum a residual. docs/debugging.md finds each fault.
// Start it with: halyard-run -n 4 stuck hang|deadlock|straggler

#include <CLI/CLI.hpp>
#include <boost/asio/io_context.hpp>
#include <halyard/halyard.hpp>
#include <iostream>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;

constexpr int kSteps = 4;
constexpr int kFaultyRank = 2;
constexpr int kHaloTag = 7;

void compute(std::chrono::milliseconds time) { std::this_thread::sleep_for(time); }

void solve(halyard::Communicator& world, const std::string& fault, halyard::Timeout timeout) {
  const int next = (world.rank() + 1) % world.size();
  const int previous = (world.rank() + world.size() - 1) % world.size();
  const bool is_faulty = world.rank() == kFaultyRank;
  const std::vector<double> edge(std::size_t{1} << 19U, 1.0);
  std::vector<double> halo(edge.size());
  for (int step = 1; step <= kSteps; ++step) {
    compute(is_faulty && fault == "straggler" ? 15ms : 5ms);
    const bool goes_wrong = is_faulty && step == 3;
    const int tag = goes_wrong && fault == "deadlock" ? kHaloTag + 1 : kHaloTag;
    world.sendrecv(edge, next, tag, halo, previous, kHaloTag, {.timeout = timeout});
    while (goes_wrong && fault == "hang") compute(5ms);
    double residual = halo.front();
    world.allreduce(residual, halyard::sum, {.timeout = timeout});
  }
  if (world.rank() == 0) std::cout << "Finished " << kSteps << " steps\n";
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app{"A job of at least three ranks in which rank 2 goes wrong."};
  std::string fault;
  int seconds = 0;
  app.add_option("fault", fault)
      ->required()
      ->check(CLI::IsMember({"hang", "deadlock", "straggler"}));
  app.add_option("--timeout", seconds, "Seconds for each operation")->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);

  boost::asio::io_context io;
  halyard::Worker worker{halyard::Runtime{}, io.get_executor()};
  halyard::Communicator world = halyard::join(worker);
  solve(world, fault, seconds == 0 ? halyard::Timeout{} : std::chrono::seconds{seconds});
  return 0;
} catch (const std::exception& error) {
  std::cerr << std::string{"stuck: "} + error.what() + '\n';
  return 1;
}
