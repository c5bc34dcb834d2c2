// Messages between two processes: Halyard beside two raw-UCX twins.

#include <array>
#include <halyard/messaging/runtime.hpp>
#include <iostream>
#include <sstream>

#include "contender.hpp"
#include "report.hpp"

namespace bench {
namespace {

constexpr std::string_view kDone = "done";

std::vector<std::size_t> sizes_for(Test test, const Plan& plan) {
  if (!plan.sizes.empty()) return plan.sizes;
  if (is_rate(test)) return {8, 64, 1024};
  if (test == Test::bandwidth) return {8 << 10, 64 << 10, 1 << 20, 16 << 20};
  return {8, 64, 1024, 8 << 10, 64 << 10, 1 << 20, 16 << 20};
}

/// The three contenders of one process.
class Field {
 public:
  Field(Peer& peer, bool tcp) : peer_{peer} {
    auto settings = halyard::Settings::from_environment();
    // Left alone, UCX would listen on every interface. This changes nothing else on one host.
    std::map<std::string, std::string> defaults{{"NET_DEVICES", "lo"}};
    if (tcp) settings.ucx["TLS"] = defaults["TLS"] = "tcp";
    const auto transport = tcp ? halyard::Transport::tcp : halyard::Transport::shared_memory;
    contenders_ = {
        make_halyard_contender(peer, settings, transport),
        make_ucx_contender(peer, {.settings = defaults, .like_halyard = false}),
        make_ucx_contender(peer, {.settings = halyard::Runtime{settings}.ucx_settings(transport),
                                  .like_halyard = true})};
    peer.bind_to_cpu();
  }

  [[nodiscard]] std::string describe() const {
    return contenders_[0]->describe() + " against raw " + contenders_[1]->describe();
  }

  Row measure(Block block, std::size_t turns) {
    const Times times =
        take_turns(contenders_.size(), turns, [&](std::size_t contender, std::size_t steps) {
          block.steps = steps;
          return lead(contender, block);
        });
    block.steps = 1;
    return {name_of(block.test), block.bytes, times, block.messages()};
  }

  void dismiss_follower() { peer_.send(kDone); }

  void follow() {
    for (std::string order = peer_.receive(); order != kDone; order = peer_.receive()) {
      std::size_t contender = 0;
      int test = 0;
      Block block;
      std::istringstream{order} >> contender >> test >> block.bytes >> block.steps;
      block.test = static_cast<Test>(test);
      run(contender, block);
      peer_.send("checked");
    }
  }

 private:
  double run(std::size_t contender, const Block& block) {
    const auto time = contenders_.at(contender)->run(block, arena_.prepare(block, peer_.role()));
    arena_.check(block);
    return std::chrono::duration<double, std::micro>{time}.count();
  }

  double lead(std::size_t contender, const Block& block) {
    std::ostringstream order;
    order << contender << ' ' << static_cast<int>(block.test) << ' ' << block.bytes << ' '
          << block.steps;
    peer_.send(order.str());
    const double microseconds = run(contender, block);
    static_cast<void>(peer_.receive());
    return microseconds;
  }

  Peer& peer_;
  Arena arena_;
  std::array<std::unique_ptr<Contender>, 3> contenders_;
};

}  // namespace

void lead_messages(const Plan& plan, std::vector<std::string> arguments) {
  Report report{plan, std::cout};
  Peer peer{std::move(arguments)};
  Field field{peer, plan.tcp};
  std::cout << field.describe() << ".\nBaseline is UCX's default settings, tuned is Halyard's. "
            << "Above 1, Halyard is faster.\n";
  for (const Test test : plan.tests) {
    for (const std::size_t bytes : sizes_for(test, plan)) {
      report.add(field.measure({.test = test, .bytes = bytes}, plan.turns));
    }
  }
  field.dismiss_follower();
  report.finish();
}

void follow_messages(const Plan& plan, int leader_socket) {
  Peer peer{leader_socket};
  Field{peer, plan.tcp}.follow();
}

}  // namespace bench
