#include "follow.hpp"

#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <future>
#include <iostream>
#include <limits>
#include <numeric>

#include "peer.hpp"

namespace bench::calls {
namespace {

void prepare_process(const Part& part) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  allow_all_descriptors();
  // Both libraries' payloads lie in malloc's memory. If that went back to the kernel after each
  // call, page faults would take much of the time.
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread allocates yet
  ::mallopt(M_MMAP_THRESHOLD, 32 << 20);
  ::mallopt(M_TRIM_THRESHOLD, std::numeric_limits<int>::max());
  // NOLINTEND(concurrency-mt-unsafe)
  // Threads that a library starts later inherit the CPUs.
  if (part.binds && !try_bind_to_cpus(part.address.empty() ? 0 : part.threads, part.threads))
    throw std::runtime_error{"cannot bind a process to its CPUs"};
}

double peak_mib() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

/// All clients of a contender, divided among threads.
class Crowd {
 public:
  Crowd(const Part& part, const Library& library) {
    const std::size_t in_flight = calls_in_flight(part.clients, part.bytes);
    const std::size_t threads = std::min(part.threads, in_flight);
    for (std::size_t i = 0; i < threads; ++i) {
      const std::size_t count = (part.clients + i) / threads;
      groups_.push_back(
          {library.connect(part, count), Load{count, (in_flight + i) / threads, part.bytes}});
    }
  }

  /// Returns the calls per second.
  double run(void (Load::*begin)()) {
    const auto play = [begin](Group& group) {
      (group.load.*begin)();
      group.clients->run(group.load);
      return group.load.calls_in_turn();
    };
    const auto start = Clock::now();
    std::vector<std::future<std::uint64_t>> others;
    for (Group& group : std::span{groups_}.subspan(1))
      others.push_back(std::async(std::launch::async, play, std::ref(group)));
    std::uint64_t calls = play(groups_.front());
    for (auto& other : others) calls += other.get();
    return static_cast<double>(calls) / std::chrono::duration<double>{Clock::now() - start}.count();
  }

  [[nodiscard]] Summary summarise() const {
    Histogram latencies;
    std::vector<double> calls;
    std::size_t on_shared_memory = 0;
    for (const auto& [clients, load] : groups_) {
      latencies.add(load.latencies());
      calls.insert(calls.end(), load.calls_by_client().begin(), load.calls_by_client().end());
      on_shared_memory += clients->on_shared_memory();
    }
    const double mean = std::reduce(calls.begin(), calls.end()) / static_cast<double>(calls.size());
    return {.median_us = latencies.quantile(0.5),
            .p99_us = latencies.quantile(0.99),
            .longest_us = latencies.quantile(1),
            .least_share = std::ranges::min(calls) / mean,
            .shared_memory_clients = on_shared_memory,
            .peak_mib = peak_mib()};
  }

 private:
  struct Group {
    std::unique_ptr<Clients> clients;
    Load load;
  };

  std::vector<Group> groups_;
};

}  // namespace

void follow(int leader_socket, const Library& library) {
  using nlohmann::json;
  const Peer leader{leader_socket};
  const auto part = json::parse(leader.receive()).get<Part>();
  std::optional<Crowd> crowd;
  try {
    prepare_process(part);
    if (library.prepare) library.prepare(part);
    if (part.address.empty()) {
      leader.send(library.serve(part));
      while (leader.receive() == kSummarise) leader.send(json(peak_mib()).dump());
    } else {
      crowd.emplace(part, library).run(&Load::begin_warm_up);
      leader.send("warm");
      while (true) {
        const bool takes_turn = leader.receive() == kTakeTurn;
        leader.send(
            (takes_turn ? json(crowd->run(&Load::begin_turn)) : json(crowd->summarise())).dump());
      }
    }
  } catch (const std::exception& error) {
    std::cerr << "halyard-bench: " << part.way << ": " << error.what() << '\n';
  }
  std::_Exit(1);  // Destructors would wait for the calls and threads that still run.
}

}  // namespace bench::calls
