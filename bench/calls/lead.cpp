// The leader of the calls test. It starts each contender's two processes, and gives them turns.

#include <deque>
#include <iostream>

#include "peer.hpp"
#include "report.hpp"
#include "results.hpp"

namespace bench {
namespace calls {
namespace {

nlohmann::json ask(const Peer& peer, std::string_view order) {
  peer.send(order);
  return nlohmann::json::parse(peer.receive());
}

/// A server and its clients, which sleep between their turns.
class Service {
 public:
  Service(Part part, const std::vector<std::string>& arguments)
      : server_{arguments}, clients_{arguments} {
    server_.send(nlohmann::json(part).dump());
    part.address = server_.receive();
    clients_.send(nlohmann::json(part).dump());
    static_cast<void>(clients_.receive());
    result_.part = std::move(part);
  }

  void take_turn() { result_.rates.push_back(ask(clients_, kTakeTurn)); }

  Result finish() {
    result_.summary = ask(clients_, kSummarise);
    result_.server_peak_mib = ask(server_, kSummarise);
    return result_;
  }

 private:
  Peer server_;
  Peer clients_;
  Result result_;
};

// Each case gets new processes, so that it inherits no connections and no memory.
std::vector<Result> measure(const Plan& plan, Part part) {
  std::deque<Service> services;
  const auto enter = [&](std::string_view way, const std::vector<std::string>& arguments) {
    part.way = way;
    services.emplace_back(part, arguments);
  };
  for (const auto way : {kHalyardTcp, kHalyardDefault}) enter(way, {"calls"});
  if (!plan.grpc_program.empty()) {
    for (const auto way : {kGrpcAsync, kGrpcCallback})
      enter(way, {"calls", "--grpc", plan.grpc_program});
  }
  for (std::size_t turn = 0; turn < plan.turns; ++turn) {
    for (std::size_t place = 0; place < services.size(); ++place)
      services[(turn + place) % services.size()].take_turn();
  }
  std::vector<Result> results;
  std::ranges::transform(services, std::back_inserter(results), &Service::finish);
  return results;
}

}  // namespace
}  // namespace calls

void time_calls(const Plan& plan) {
  try_json_file(plan);
  const std::size_t threads = plan.server_threads;
  const bool binds = !plan.unbound && count_cpus() >= 2 * threads;
  std::cout << "Echoed calls on loopback, unencrypted. Threads on each side: " << threads
            << (binds ? ", with as many CPUs" : ", not bound to CPUs") << ".\n"
            << "The ways tcp and default are Halyard's. Least share is the calls of the least "
               "served client, divided by the mean.\n"
            << (plan.grpc_program.empty()
                    ? "gRPC is left out, because there is no --grpc; ./dev bench calls gives it.\n"
                    : "A ratio is against the better of gRPC's two APIs. Above 1, Halyard wins.\n");
  calls::Results results{std::cout};
  const std::vector<std::size_t> usual_sizes{64, 64 << 10, 4 << 20};
  for (const std::size_t bytes : plan.sizes.empty() ? usual_sizes : plan.sizes) {
    for (const std::size_t clients : plan.clients) {
      results.add(calls::measure(
          plan, {.clients = clients, .bytes = bytes, .threads = threads, .binds = binds}));
    }
  }
  results.summarise();
  write_json(plan, results.json());
}

}  // namespace bench
