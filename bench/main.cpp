// halyard-bench: the command line.

#include <sys/prctl.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>
#include <functional>
#include <halyard/messaging/runtime.hpp>
#include <iostream>

#include "calls/follow.hpp"
#include "collective_workload.hpp"
#include "peer.hpp"
#include "plan.hpp"
#include "report.hpp"

namespace bench {
namespace {

[[noreturn]] void become(std::vector<std::string> words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  ::execv(pointers.front(), pointers.data());
  throw std::system_error{errno, std::generic_category(), words.front()};
}

[[noreturn]] void become_a_job(int ranks, const std::vector<std::string>& arguments) {
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe");
  std::vector<std::string> words{self.parent_path() / "halyard-run", "-n", std::to_string(ranks),
                                 self, "--launched"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  become(std::move(words));
}

/// The pairs that are named, or else all that this host has.
std::vector<Kinds> choose_pairs(const std::vector<std::string>& names) {
  std::vector<Kinds> all;
  for (const halyard::MemoryKind leader : halyard::memory_kinds) {
    for (const halyard::MemoryKind follower : halyard::memory_kinds)
      all.push_back({leader, follower});
  }
  const bool has_device = halyard::Device::count() != 0;
  if (names.empty() && !has_device) std::erase_if(all, std::mem_fn(&Kinds::need_device));
  if (names.empty()) return all;

  std::vector<Kinds> chosen;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(all, name, &Kinds::name);
    if (found == all.end()) {
      throw std::runtime_error{
          "--memory takes host, pinned, shared, device, managed, or a pair "
          "such as host-device, but not '" +
          name + "'"};
    }
    if (found->need_device() && !has_device) {
      throw std::runtime_error{name + " needs a GPU, but " + halyard::Device::obstacle().message()};
    }
    chosen.push_back(*found);
  }
  return chosen;
}

std::vector<Test> choose_tests(const std::vector<std::string>& names) {
  std::vector<Test> tests;
  for (const std::string& name : names) {
    if (name == "latency") {
      tests.push_back(Test::latency);
    } else if (name == "bandwidth") {
      tests.push_back(Test::bandwidth);
    } else if (name == "rate") {
      tests.insert(tests.end(), {Test::rate, Test::rate_awaited});
    } else {
      throw std::runtime_error{name + " runs by itself"};
    }
  }
  return tests;
}

/// Which process of the transfer test this is. With neither address, it starts its own target.
struct Meeting {
  std::string listen;
  std::string connect;
};

void add_transfer_options(CLI::App& group, Plan& plan, Meeting& meeting) {
  group.add_option("--threads", plan.threads, "Threads that write at once")
      ->capture_default_str()
      ->check(CLI::Range(1, 64));
  const std::map<std::string, halyard::TransferPath> paths{
      {"mapped", halyard::TransferPath::mapped},
      {"direct", halyard::TransferPath::direct},
      {"messages", halyard::TransferPath::messages}};
  group
      .add_option_function<std::string>(
          "--path", [&plan, paths](const std::string& name) { plan.path = paths.at(name); },
          "Only this path")
      ->check(CLI::IsMember(paths));
  group.add_option("--unit", plan.unit, "Of the rates")
      ->capture_default_str()
      ->check(CLI::IsMember({"GB/s", "GiB/s", "Gb/s"}));
  auto* listen = group.add_option("--listen", meeting.listen, "Be the target, at HOST:PORT");
  group.add_option("--connect", meeting.connect, "Write to the target at HOST:PORT")
      ->excludes(listen);
}

void run_transfers(Plan& plan, std::vector<std::string> memory, const Meeting& meeting,
                   int leader_socket, const std::vector<std::string>& arguments) {
  if (leader_socket >= 0) {
    const Peer leader{leader_socket};
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    return be_transfer_target(plan, "127.0.0.1:0",
                              [&](const std::string& address) { leader.send(address); });
  }
  if (!meeting.listen.empty()) {
    return be_transfer_target(plan, meeting.listen, [](const std::string& address) {
      std::cout << "Listening at " << address << '\n' << std::flush;
    });
  }
  if (memory.empty() || memory == std::vector<std::string>{"all"}) {
    memory = {"host", "shared", "device"};
    if (const halyard::error_code obstacle = halyard::Device::obstacle()) {
      memory.pop_back();
      std::cout << "Device memory is left out, because " << obstacle.message() << ".\n";
    }
  }
  for (const std::string& name : memory) {
    if (name != "host" && name != "shared" && name != "device") {
      throw std::runtime_error{"transfer's --memory takes host, shared, device or all, but not '" +
                               name + "'"};
    }
  }
  plan.memory = choose_pairs(memory);
  try_json_file(plan);
  if (!meeting.connect.empty()) return time_transfers(plan, meeting.connect);
  const Peer target{arguments};
  time_transfers(plan, target.receive());
}

void add_call_options(CLI::App& group, Plan& plan) {
  group.add_option("--clients", plan.clients, "Numbers of clients, each with its own connection")
      ->delimiter(',')
      ->capture_default_str()
      ->check(CLI::Range(1, 10'000));
  group.add_option("--server-threads", plan.server_threads, "The clients get as many threads")
      ->capture_default_str()
      ->check(CLI::Range(1, 64));
  group.add_flag("--unbound", plan.unbound,
                 "Do not give the server and the clients their own CPUs");
  group.add_option("--grpc", plan.grpc_program, "Compare with gRPC, by this build of grpc_calls")
      ->check(CLI::ExistingFile);
}

void run_calls(Plan& plan, const CLI::App& app, int leader_socket) {
  if (leader_socket >= 0) {
    if (!plan.grpc_program.empty()) become({plan.grpc_program, std::to_string(leader_socket)});
    calls::follow(leader_socket, calls::halyard_library());
  }
  if (plan.tcp) throw std::runtime_error{"calls always measures TCP too, and takes no --tcp"};
  if (app.count("--turns") == 0) plan.turns = 7;
  time_calls(plan);
}

int start(int argc, char** argv) {
  CLI::App app{
      "Times messages and one-sided writes beside raw UCX, collectives beside those over "
      "messages, or calls beside gRPC."};
  Plan plan;
  std::vector<std::string> tests;
  std::vector<std::string> memory;
  int ranks = 0;
  int leader_socket = -1;
  bool launched = false;
  app.add_option("test", tests, "calls, collective, memory, transfer, or one or more of the others")
      ->required()
      ->check(CLI::IsMember(
          {"latency", "bandwidth", "rate", "memory", "transfer", "collective", "calls"}));
  app.add_option("--json", plan.json_file, "Also write the rows to FILE")->type_name("FILE");
  app.add_option("--sizes", plan.sizes, "Sizes, such as 8,64K,1M")
      ->delimiter(',')
      ->transform(CLI::AsSizeValue{false})
      ->check(CLI::Range(kSmallest, std::size_t{1} << 32U));
  app.add_option("--turns", plan.turns,
                 "Blocks of 10 ms per contender and row; for calls, 7 of 250 ms")
      ->capture_default_str()
      ->check(CLI::Range(1, 10'000));
  app.add_flag("--tcp", plan.tcp, "Send messages by TCP on loopback instead of shared memory");
  app.add_option("-n,--ranks", ranks, "Ranks to start for collective, unless a launcher does")
      ->check(CLI::Range(2, 1024));
  app.add_option("--only", plan.collectives, "These collectives, such as barrier,allreduce")
      ->delimiter(',')
      ->check(CLI::IsMember(CollectiveWorkload::names()));
  app.add_option(
         "--memory", memory,
         "For memory, pairs such as shared,host-device; for transfer, host, shared, device or all")
      ->delimiter(',');
  Meeting meeting;
  CLI::App& transfer = *app.add_option_group("For transfer");
  add_transfer_options(transfer, plan, meeting);
  CLI::App& call_options = *app.add_option_group("For calls");
  add_call_options(call_options, plan);
  app.add_option("--follow", leader_socket)->group("");
  app.add_flag("--launched", launched)->group("");
  CLI11_PARSE(app, argc, argv);
  const std::vector<std::string> arguments{argv + 1, argv + argc};
  if (tests != std::vector<std::string>{"collective"} &&
      (ranks != 0 || !plan.collectives.empty())) {
    throw std::runtime_error{"-n and --only are for collective alone"};
  }
  const bool times_calls = tests == std::vector<std::string>{"calls"};
  if (!times_calls && call_options.count_all() != 0)
    throw std::runtime_error{
        "--clients, --server-threads, --unbound and --grpc are for calls alone"};
  if (tests == std::vector<std::string>{"transfer"}) {
    run_transfers(plan, memory, meeting, leader_socket, arguments);
    return 0;
  }
  if (transfer.count_all() != 0)
    throw std::runtime_error{
        "--threads, --path, --unit, --listen and --connect are for transfer alone"};
  const bool compares_memory = tests == std::vector<std::string>{"memory"};
  if (!compares_memory && !memory.empty())
    throw std::runtime_error{"--memory is for memory or transfer alone"};
  if (compares_memory) {
    plan.memory = choose_pairs(memory);
    tests = {"latency", "bandwidth"};
  }

  if (times_calls) {
    run_calls(plan, app, leader_socket);
    return 0;
  }
  if (leader_socket >= 0) {
    follow_messages(plan, leader_socket);
    return 0;
  }
  static_cast<void>(halyard::Runtime{});  // A bad setting is reported once, not by each process.
  if (tests == std::vector<std::string>{"collective"}) {
    if (plan.tcp)
      throw std::runtime_error{
          "collective compares two ways through shared memory, and takes no --tcp"};
    if (ranks != 0 && !launched) become_a_job(ranks, arguments);
    time_collectives(plan);
    return 0;
  }
  plan.tests = choose_tests(tests);
  if (compares_memory && halyard::Device::count() == 0) {
    std::cout << "Pinned, device and managed memory are left out, because "
              << halyard::Device::obstacle().message() << ".\n";
  }
  lead_messages(plan, arguments);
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
