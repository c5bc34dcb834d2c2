// usage: halyard-run -n 2 scaling [--json FILE]
// How time and memory grow with what a worker holds. Three workers with 1, 10 and 100 times a load
// take turns at the same traffic.

#include <malloc.h>

#include <array>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <chrono>
#include <deque>
#include <fstream>
#include <future>
#include <halyard/halyard.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "peer.hpp"
#include "report.hpp"

namespace bench {
namespace {

/// Of the heap, and of the shared memory that has been touched.
double kib_in_use() {
  std::ifstream status{"/proc/self/status"};
  double shared = 0;
  for (std::string word; status >> word;) {
    if (word == "RssShmem:") status >> shared;
  }
  const auto heap = ::mallinfo2();
  return shared + (static_cast<double>(heap.uordblks + heap.hblkhd) / 1024);
}

class LoadedWorker {
 public:
  using Load = void (LoadedWorker::*)(int);

  LoadedWorker(const halyard::Runtime& runtime, Load load, int count)
      : worker_{runtime, io_.get_executor()} {
    if (world_.size() != 2) throw std::runtime_error{"start it with halyard-run -n 2"};
    listener_.address().copy(address_.data(), address_.size() - 1);
    world_.broadcast(address_, 0);
    peer_ = connect();
    play(1000);
    const double before = kib_in_use();
    for (int i = 1; i <= count; ++i) (this->*load)(i);
    play(1);
    kib_ = kib_in_use() - before;
  }

  [[nodiscard]] bool leads() const { return world_.rank() == 0; }
  [[nodiscard]] double kib() const { return kib_; }

  /// Microseconds for that many steps, which both ranks get.
  double play(std::size_t steps) {
    world_.barrier();
    const auto start = std::chrono::steady_clock::now();
    for (std::size_t i = 0; i < steps; ++i) step();
    double microseconds =
        (std::chrono::steady_clock::now() - start) / std::chrono::duration<double, std::micro>{1};
    world_.allreduce(microseconds, halyard::max);
    return microseconds;
  }

  void add_pending_receives(int id) {
    peer_.async_receive_data(static_cast<halyard::MessageId>(id), {}, boost::asio::detached);
    world_.async_receive(unused_, other(), id, boost::asio::detached);
  }

  void add_unexpected_messages(int id) {
    peer_.send_data(static_cast<halyard::MessageId>(id), halyard::view_of(id));
    world_.send(id, other(), id);
  }

  void add_idle_endpoint(int /*number*/) { idle_.push_back(connect()); }

  void add_piece(int /*number*/) { pieces_.push_back(halyard::view_of(lines_.emplace_back()[0])); }

  void add_communicator(int /*number*/) { communicators_.push_back(world_.dup()); }

 private:
  [[nodiscard]] int other() const { return 1 - world_.rank(); }

  halyard::Endpoint connect() {
    return leads() ? listener_.accept() : worker_.connect(address_.data());
  }

  // A round trip by id, one by tag, and an allreduce.
  void step() {
    const std::uint64_t expected = ++steps_;
    ball_ = leads() ? expected : 0;
    if (leads()) peer_.send_data(0, pieces_);
    peer_.receive_data(0, pieces_);
    if (!leads()) peer_.send_data(0, pieces_);
    if (leads()) world_.send(ball_, other(), 0);
    const std::uint64_t by_id = std::exchange(ball_, 0);
    world_.receive(ball_, other(), 0);
    if (!leads()) world_.send(ball_, other(), 0);
    world_.allreduce(ball_, halyard::sum);
    if (by_id != expected || ball_ != 2 * expected) throw std::runtime_error{"a message was wrong"};
  }

  boost::asio::io_context io_;
  halyard::Worker worker_;
  halyard::Communicator world_ = halyard::join(worker_);
  halyard::Listener listener_ = worker_.listen("127.0.0.1:0");
  std::array<char, 64> address_{};
  halyard::Endpoint peer_;
  std::uint64_t ball_ = 0;
  std::uint64_t steps_ = 0;
  int unused_ = 0;
  double kib_ = 0;
  std::vector<halyard::MutableView> pieces_{halyard::view_of(ball_)};
  /// Each piece is the start of one, so that none can be merged.
  std::deque<std::array<std::uint64_t, 2>> lines_;
  std::vector<halyard::Endpoint> idle_;
  std::vector<halyard::Communicator> communicators_;
};

struct Growth {
  const char* name;
  LoadedWorker::Load load;
  int smallest;
};

constexpr std::array kGrowths{
    Growth{"unexpected messages", &LoadedWorker::add_unexpected_messages, 100},
    Growth{"pending receives", &LoadedWorker::add_pending_receives, 100},
    Growth{"idle endpoints", &LoadedWorker::add_idle_endpoint, 2},
    Growth{"pieces", &LoadedWorker::add_piece, 100},
    Growth{"communicators", &LoadedWorker::add_communicator, 5}};

void time_one(const Growth& growth, const Plan& plan, nlohmann::ordered_json& rows) {
  const auto& [name, load, smallest] = growth;
  const std::array counts{smallest, 10 * smallest, 100 * smallest};
  const halyard::Runtime runtime;
  std::deque<LoadedWorker> workers;
  for (const int count : counts) workers.emplace_back(runtime, load, count);
  const Times times = take_turns(counts.size(), plan.turns, [&](std::size_t i, std::size_t steps) {
    return workers[i].play(steps);
  });
  if (!workers.front().leads()) return;
  std::cout << '\n' << name << '\n';
  print_cells({"count", "us a step", "ratio", "KiB"}, std::cout);
  for (std::size_t i = 0; i < counts.size(); ++i) {
    const auto [us, ratio] = Row{name, 0, {times.front(), times[i]}}.baseline;
    const double kib = workers[i].kib();
    print_cells({std::to_string(counts.at(i)), fixed(us, 2), fixed(ratio, 2), fixed(kib, 0)},
                std::cout);
    rows.push_back(
        {{"test", name}, {"count", counts.at(i)}, {"us", us}, {"ratio", ratio}, {"kib", kib}});
  }
}

void time_growth(const Plan& plan) {
  allow_all_descriptors();

  auto rows = nlohmann::ordered_json::array();
  // Each on a new thread, or the blocks that an earlier load left in the thread's cache would be
  // freed during this one, and count against it.
  for (const Growth& growth : kGrowths)
    std::async(std::launch::async, [&] { time_one(growth, plan, rows); }).get();
  if (!rows.empty()) write_json(plan, rows.dump(2));
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  bench::time_growth(bench::plan_with_only_json(argc, argv));
} catch (const std::exception& error) {
  std::cerr << "scaling: " << error.what() << '\n';
  return 1;
}
