// One rank for the tests of launchers: it joins, checks an allreduce, and prints what it is.
//
//   test_rank [exit RANK | give_up RANK | crash RANK | vanish RANK | fail_first RANK |
//              outlive RANK | chatter RANK | lose_line RANK | hold | memory]

#include <unistd.h>

#include <boost/asio/io_context.hpp>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <halyard/halyard.hpp>
#include <iostream>
#include <optional>
#include <thread>

namespace {

long proportional_kibibytes() {
  std::ifstream rollup{"/proc/self/smaps_rollup"};
  for (std::string word; rollup >> word && word != "Pss:";) {
  }
  long size = 0;
  rollup >> size;
  return size;
}

// With no flush, so that a rank that is killed loses the line if it is still in a buffer.
void print_line() { std::cout << "a whole line\n"; }

/// Endings at which no rank waits for another. Null for other modes.
std::optional<int> end_alone(halyard::Communicator& world, const std::string& mode, bool chosen) {
  if (mode == "lose_line") {
    print_line();
    world.barrier();
    return chosen ? std::raise(SIGKILL) : ::pause();
  }
  if (mode == "vanish") {
    if (chosen) std::exit(0);  // NOLINT(concurrency-mt-unsafe): no other thread exits
    return ::pause();
  }
  if (mode == "chatter") {
    if (chosen) return std::raise(SIGKILL);
    halyard::error_code death;
    while (!death) world.barrier(death);
    world = {};
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds{100})) print_line();
  }
  if (mode != "fail_first" && mode != "outlive") return std::nullopt;
  if (mode == "outlive" && !chosen) world = {};
  if (!chosen) {
    print_line();
    std::this_thread::sleep_for(std::chrono::seconds{2});
  } else if (mode == "outlive") {
    std::this_thread::sleep_for(std::chrono::milliseconds{200});
    return std::raise(SIGKILL);
  }
  return 7;
}

int act(halyard::Communicator& world, const std::vector<std::string>& words) {
  const bool chosen = words.size() == 2 && std::stoi(words[1]) == world.rank();
  if (const auto status = end_alone(world, words[0], chosen)) return *status;
  if (chosen && words[0] == "crash") return std::raise(SIGKILL);
  if (chosen && words[0] == "give_up") {
    world.async_allreduce(halyard::MutableElements{}, halyard::bit_or, [](halyard::error_code) {});
  } else if (words[0] == "give_up") {
    std::this_thread::sleep_for(std::chrono::milliseconds{100});
  }
  if (chosen) {
    // The others fail, and end, while this rank is still on its way out.
    world = {};
    std::this_thread::sleep_for(std::chrono::milliseconds{500});
    return 7;
  }
  if (words[0] == "hold" && world.rank() == 0) std::cin.get();
  if (words[0] == "memory") {
    long most = proportional_kibibytes();
    world.allreduce(most, halyard::max);
    if (world.rank() == 0) std::cout << "KiB " << most << '\n';
  }
  world.barrier();
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  boost::asio::io_context io;
  halyard::Worker worker{halyard::Runtime{}, io.get_executor()};
  halyard::Communicator world = halyard::join(worker);
  int total = world.rank() + 1;
  world.allreduce(total, halyard::sum);
  int left = -1;
  world.sendrecv(total, (world.rank() + 1) % world.size(), 0, left, halyard::any_source, 0);
  if (total != world.size() * (world.size() + 1) / 2 || left != total) return 99;
  std::cout << "rank " + std::to_string(world.rank()) + " of " + std::to_string(world.size()) + '\n'
            << std::flush;
  world.barrier();
  return argc > 1 ? act(world, {argv + 1, argv + argc}) : 0;
} catch (const std::exception& error) {
  std::cerr << std::string{"test_rank: "} + error.what() + '\n';
  return 1;
}
