// halyard-bench: Halyard and two raw-UCX twins take turns, so that a ratio holds while the
// machine's speed drifts.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <fstream>
#include <halyard/messaging/runtime.hpp>
#include <iostream>
#include <sstream>

#include "contender.hpp"
#include "report.hpp"

namespace bench {
namespace {

constexpr double kMicrosecondsPerBlock = 10'000;
constexpr std::string_view kDone = "done";

struct Plan {
  std::vector<Test> tests;
  std::vector<std::size_t> sizes;
  std::size_t turns = 21;
  bool tcp = false;
  std::string json_file;
};

std::vector<std::size_t> sizes_for(Test test, const Plan& plan) {
  if (!plan.sizes.empty()) return plan.sizes;
  if (is_rate(test)) return {8, 64, 1024};
  if (test == Test::bandwidth) return {8 << 10, 64 << 10, 1 << 20, 16 << 20};
  return {8, 64, 1024, 8 << 10, 64 << 10, 1 << 20, 16 << 20};
}

/// The three contenders of one process.
class Field {
 public:
  static constexpr std::array kColumns{&Turn::halyard, &Turn::baseline, &Turn::tuned};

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

  Row measure(Block block, std::size_t turn_count) {
    std::array<std::size_t, kColumns.size()> steps{};
    for (std::size_t i = 0; i < steps.size(); ++i) steps.at(i) = calibrate(i, block);
    std::vector<Turn> turns(turn_count);
    for (std::size_t turn = 0; turn < turn_count; ++turn) {
      for (std::size_t place = 0; place < steps.size(); ++place) {
        const std::size_t i = (turn + place) % steps.size();  // Each goes first as often.
        block.steps = steps.at(i);
        turns[turn].*kColumns.at(i) = lead(i, block) / static_cast<double>(block.messages());
      }
    }
    return {block, turns};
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

  std::size_t calibrate(std::size_t contender, Block block) {
    block.steps = 1;
    lead(contender, block);  // UCX sets things up on first use.
    for (;; block.steps *= 4) {
      const double microseconds = lead(contender, block);
      if (microseconds < kMicrosecondsPerBlock / 4) continue;
      const double steps = static_cast<double>(block.steps) * kMicrosecondsPerBlock / microseconds;
      return std::max<std::size_t>(2, static_cast<std::size_t>(steps));
    }
  }

  Peer& peer_;
  Arena arena_;
  std::array<std::unique_ptr<Contender>, kColumns.size()> contenders_;
};

void lead(const Plan& plan, std::vector<std::string> arguments) {
  // Appending tests the path now, and spares an earlier result should this run fail.
  if (!plan.json_file.empty() && !std::ofstream{plan.json_file, std::ios::app}) {
    throw std::runtime_error{"cannot write " + plan.json_file};
  }
  static_cast<void>(halyard::Runtime{});  // A bad setting is reported once, not by both processes.

  Peer peer{std::move(arguments)};
  Field field{peer, plan.tcp};
  std::cout << field.describe() << ".\nBaseline is UCX's default settings, tuned is Halyard's. "
            << "Above 1, Halyard is faster.\n";
  std::vector<Row> rows;
  for (const Test test : plan.tests) {
    print_heading(std::cout, test);
    for (const std::size_t bytes : sizes_for(test, plan)) {
      rows.push_back(field.measure({.test = test, .bytes = bytes}, plan.turns));
      print_row(std::cout, rows.back());
    }
  }
  field.dismiss_follower();

  if (plan.json_file.empty()) return;
  std::ofstream json{plan.json_file};
  write_json(json, rows, plan.tcp ? "tcp" : "shared_memory");
  if (!json.flush()) throw std::runtime_error{"cannot write " + plan.json_file};
}

int start(int argc, char** argv) {
  CLI::App app{"Times Halyard beside raw UCX between two processes on this host."};
  Plan plan;
  std::vector<std::string> tests;
  int leader_socket = -1;
  const std::map<std::string, Test> test_names{
      {"latency", Test::latency}, {"bandwidth", Test::bandwidth}, {"rate", Test::rate}};
  app.add_option("test", tests, "One or more tests")->required()->check(CLI::IsMember(test_names));
  app.add_option("--json", plan.json_file, "Also write the rows to FILE")->type_name("FILE");
  app.add_option("--sizes", plan.sizes, "Message sizes, such as 8,64K,1M")
      ->delimiter(',')
      ->transform(CLI::AsSizeValue{false})
      ->check(CLI::Range(kSmallest, std::size_t{1} << 32U));
  app.add_option("--turns", plan.turns, "Blocks of 10 ms per contender and row")
      ->capture_default_str()
      ->check(CLI::Range(1, 10'000));
  app.add_flag("--tcp", plan.tcp, "Use TCP on loopback instead of shared memory");
  app.add_option("--follow", leader_socket)->group("");
  CLI11_PARSE(app, argc, argv);

  if (leader_socket >= 0) {
    Peer peer{leader_socket};
    Field{peer, plan.tcp}.follow();
    return 0;
  }
  for (const std::string& test : tests) {
    plan.tests.push_back(test_names.at(test));
    if (plan.tests.back() == Test::rate) plan.tests.push_back(Test::rate_awaited);
  }
  lead(plan, {argv + 1, argv + argc});
  return 0;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  return bench::start(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "halyard-bench: " << error.what() << '\n';
  return 1;
}
