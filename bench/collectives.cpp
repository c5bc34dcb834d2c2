// Collectives in shared memory beside the same ones over messages. Each rank joins twice.

#include <boost/asio/io_context.hpp>
#include <chrono>
#include <iostream>

#include "collective_workload.hpp"
#include "report.hpp"

namespace bench {
namespace {

struct Membership {
  explicit Membership(bool shared_memory_collectives)
      : worker{runtime_with(shared_memory_collectives), io.get_executor()},
        world{halyard::join(worker)} {}

  static halyard::Runtime runtime_with(bool shared_memory_collectives) {
    auto settings = halyard::Settings::from_environment();
    settings.shared_memory_collectives = shared_memory_collectives;
    return halyard::Runtime{settings};
  }

  boost::asio::io_context io;
  halyard::Worker worker;
  halyard::Communicator world;
};

// The slowest rank's microseconds, which all ranks get.
double run_block(halyard::Communicator& world, CollectiveWorkload& workload, std::size_t steps) {
  workload.spoil();
  world.barrier();
  const auto start = std::chrono::steady_clock::now();
  workload.run(world, steps);
  double microseconds =
      std::chrono::duration<double, std::micro>{std::chrono::steady_clock::now() - start}.count();
  world.allreduce(microseconds, halyard::max);
  workload.check(steps);
  return microseconds;
}

std::vector<std::size_t> sizes_for(const std::string& name, const Plan& plan) {
  if (name == "barrier") return {0};
  if (!plan.sizes.empty()) return plan.sizes;
  return {8, 1024, 64 << 10, 1 << 20, 16 << 20};
}

}  // namespace

void time_collectives(const Plan& plan) {
  Membership on_node{true};
  const int rank = on_node.world.rank();
  const int ranks = on_node.world.size();
  if (ranks == 1)
    throw std::runtime_error{"collective needs two ranks or more: give -n, or use a launcher"};
  Membership by_messages{false};
  std::optional<Report> report;
  if (rank == 0) {
    report.emplace(plan, std::cout);
    std::cout
        << ranks << " ranks, " << on_node.world.local_size() << " of them on this host.\n"
        << "Baseline is the same collective over messages. Above 1, shared memory is faster.\n";
  }
  for (const std::string& name :
       plan.collectives.empty() ? CollectiveWorkload::names() : plan.collectives) {
    for (const std::size_t bytes : sizes_for(name, plan)) {
      CollectiveWorkload workload{name, bytes, rank, ranks};
      Row row{name, bytes, take_turns(2, plan.turns, [&](std::size_t contender, std::size_t steps) {
                return run_block((contender == 0 ? on_node : by_messages).world, workload, steps);
              })};
      row.ranks = ranks;
      if (report) report->add(row);
    }
  }
  if (report) {
    report->summarise();
    report->finish();
  }
  by_messages.world.barrier();
}

}  // namespace bench
