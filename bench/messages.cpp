// Messages between two processes: Halyard beside raw UCX, and beside its tuned twin or a plain
// copy.

#include <algorithm>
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
  if (!plan.memory.empty() && test == Test::latency) return {8, 64 << 10, 1 << 20, 16 << 20};
  if (!plan.memory.empty()) return {64 << 10, 1 << 20, 16 << 20};
  if (is_rate(test)) return {8, 64, 1024};
  if (test == Test::bandwidth) return {8 << 10, 64 << 10, 1 << 20, 16 << 20};
  return {8, 64, 1024, 8 << 10, 64 << 10, 1 << 20, 16 << 20};
}

// Raw UCX wants a current context. Each process gets a GPU of its own, if there are two.
void take_device(const Plan& plan, Role role) {
  if (std::ranges::none_of(plan.memory, &Kinds::need_device)) return;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread yet
  ::setenv("LOCAL_RANK", role == Role::leader ? "0" : "1", 1);
  halyard::Device{}.make_current();
}

/// The three contenders of one process.
class Field {
 public:
  Field(Peer& peer, const Plan& plan) : peer_{peer} {
    take_device(plan, peer.role());
    const bool tcp = plan.tcp;
    auto settings = halyard::Settings::from_environment();
    // Left alone, UCX would listen on every interface. This changes nothing else on one host.
    std::map<std::string, std::string> defaults{{"NET_DEVICES", "lo"}};
    if (tcp) settings.ucx["TLS"] = defaults["TLS"] = "tcp";
    if (tcp && halyard::Device::count() != 0) defaults["TLS"] = "tcp,cuda_copy";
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
          if (!block.kinds) return lead(contender, block);
          if (contender == kThird) return copy_here(block);
          return lead(contender,
                      contender == kRaw ? as_without_halyard(block, *block.kinds) : block);
        });
    block.steps = 1;
    Row row{name_of(block.test), block.bytes, times, block.messages()};
    row.memory = block.kinds.value_or(Kinds{}).name();
    return row;
  }

  void dismiss_follower() { peer_.send(kDone); }

  void follow() {
    for (std::string order = peer_.receive(); order != kDone; order = peer_.receive()) {
      std::size_t contender = 0;
      int test = 0;
      Block block;
      std::istringstream words{order};
      words >> contender >> test >> block.bytes >> block.steps;
      if (int leader = 0, follower = 0; words >> leader >> follower) {
        block.kinds = {static_cast<halyard::MemoryKind>(leader),
                       static_cast<halyard::MemoryKind>(follower)};
      }
      block.test = static_cast<Test>(test);
      run(contender, block);
      peer_.send("checked");
    }
  }

 private:
  static constexpr std::size_t kRaw = 1;
  static constexpr std::size_t kThird = 2;

  static Block as_without_halyard(Block block, Kinds kinds) {
    for (halyard::MemoryKind* kind : {&kinds.leader, &kinds.follower}) {
      if (*kind == halyard::MemoryKind::shared) *kind = halyard::MemoryKind::host;
    }
    block.kinds = kinds;
    return block;
  }

  /// The block's messages as copies within this process, between the same kinds.
  double copy_here(const Block& block) {
    const halyard::MutableView near = arena_.prepare(block, Role::leader);
    const halyard::MutableView far = second_arena_.prepare(block, Role::follower);
    const auto start = Clock::now();
    for (std::size_t step = 0; step < block.steps; ++step) {
      for (std::size_t at = 0; at < near.size(); at += block.bytes) {
        halyard::copy(far.subview(at), near.subview(at, block.bytes));
      }
      if (block.test == Test::latency) halyard::copy(near, far);
    }
    const std::chrono::duration<double, std::micro> time = Clock::now() - start;
    second_arena_.check(block);
    return time.count();
  }

  double run(std::size_t contender, const Block& block) {
    Arena& arena = block.kinds && contender == kRaw ? raw_arena_ : arena_;
    const auto time = contenders_.at(contender)->run(block, arena.prepare(block, peer_.role()));
    arena.check(block);
    return std::chrono::duration<double, std::micro>{time}.count();
  }

  double lead(std::size_t contender, const Block& block) {
    std::ostringstream order;
    order << contender << ' ' << static_cast<int>(block.test) << ' ' << block.bytes << ' '
          << block.steps;
    if (block.kinds) {
      order << ' ' << static_cast<int>(block.kinds->leader) << ' '
            << static_cast<int>(block.kinds->follower);
    }
    peer_.send(order.str());
    const double microseconds = run(contender, block);
    static_cast<void>(peer_.receive());
    return microseconds;
  }

  Peer& peer_;
  Arena arena_;
  // In the memory test: for raw UCX, and for the other end of a copy.
  Arena raw_arena_;
  Arena second_arena_;
  std::array<std::unique_ptr<Contender>, 3> contenders_;
};

}  // namespace

void lead_messages(const Plan& plan, std::vector<std::string> arguments) {
  Report report{plan, std::cout};
  Peer peer{std::move(arguments)};
  Field field{peer, plan};
  std::cout << field.describe() << ".\nBaseline is UCX's default settings, "
            << (plan.memory.empty() ? "tuned is Halyard's"
                                    : "with host for shared memory; copy stays in one process")
            << ". Above 1, Halyard is faster.\n";
  if (std::ranges::any_of(plan.memory, &Kinds::need_device)) {
    std::cout << "The first process uses " << halyard::Device{}.describe() << ".\n";
  }
  std::vector<std::optional<Kinds>> pairs{plan.memory.begin(), plan.memory.end()};
  if (pairs.empty()) pairs.emplace_back();
  for (const Test test : plan.tests) {
    for (const std::optional<Kinds>& kinds : pairs) {
      for (const std::size_t bytes : sizes_for(test, plan)) {
        report.add(field.measure({.test = test, .bytes = bytes, .kinds = kinds}, plan.turns));
      }
    }
  }
  field.dismiss_follower();
  report.finish();
}

void follow_messages(const Plan& plan, int leader_socket) {
  Peer peer{leader_socket};
  Field{peer, plan}.follow();
}

}  // namespace bench
