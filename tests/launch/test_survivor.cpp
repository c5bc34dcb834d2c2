// A rank that takes the steps which its arguments name. "STEP:RANK" is only for that rank. A
// replacement begins after the grow that has taken it in.

#include <unistd.h>

#include <boost/asio/io_context.hpp>
#include <csignal>
#include <halyard/halyard.hpp>
#include <iostream>
#include <thread>

namespace {

void take_step(const std::string& step, halyard::Communicator& world,
               halyard::Communicator& other) {
  if (step == "die") std::ignore = std::raise(SIGKILL);
  if (step == "throw") throw std::runtime_error{"as asked"};
  if (step == "hang") ::pause();
  if (step == "sleep") std::this_thread::sleep_for(std::chrono::milliseconds{1500});
  if (step == "shrink") world = world.shrink();
  if (step == "split") {
    halyard::Communicator half = world.split(world.rank() % 2, 0);
    std::ignore = world.agree(0);
    world = std::move(half);
  }
  if (step == "swap") std::swap(world, other);
  if (step == "drop_other") other = {};
  if (step == "agree_on_other") std::ignore = other.agree(0);
  if (step == "revoke") {
    halyard::error_code death;
    while (!death) world.barrier(death);
    world.revoke();
  }
  if (step == "sum") {
    int replacements = halyard::is_replacement() ? 1 : 0;
    world.allreduce(replacements, halyard::sum);
    if (world.rank() == 0)
      std::cout << world.size() << " ranks, " << replacements << " replacements\n";
    std::ignore = world.agree(0);
  }
  if (step == "abandon_own_job") {
    static auto* const io = new boost::asio::io_context;
    static auto* const worker = new halyard::Worker{halyard::Runtime{}, io->get_executor()};
    [[maybe_unused]] static const auto* const own =
        new halyard::Communicator{halyard::join(*worker, {.rank = 0, .size = 1})};
  }
}

}  // namespace

int main(int argc, char** argv) try {
  boost::asio::io_context io;
  halyard::Worker worker{halyard::Runtime{}, io.get_executor()};
  halyard::Communicator other;  // Of the job before the last "join".
  halyard::Communicator world = halyard::join(worker);
  const std::vector<std::string> words{argv + 1, argv + argc};
  std::size_t next = 0;
  if (halyard::is_replacement()) world.broadcast(next, 0);
  std::ignore = world.agree(0);
  while (next < words.size()) {
    const std::string& word = words[next++];
    const std::size_t colon = word.find(':');
    if (word == "grow") {
      world = world.grow(1);
      world.broadcast(next, 0);
      std::ignore = world.agree(0);
    } else if (word == "join") {
      other = std::exchange(world, halyard::join(worker));
      std::ignore = world.agree(0);
    } else if (colon == std::string::npos || std::stoi(word.substr(colon + 1)) == world.rank()) {
      if (word.starts_with("quit")) break;
      take_step(word.substr(0, colon), world, other);
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << std::string{"test_survivor: "} + error.what() + '\n';
  return 1;
}
