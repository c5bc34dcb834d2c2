// Joins a job of ranks that run the wire-up and nothing else. Each is a process with real sockets,
// and each host a network namespace. It must run as root of fresh namespaces, in an empty folder.
//
//   simulate_job pmi|pmix|torchrun RANKS RANKS_PER_HOST [TWIST]
//
// It prints how the ranks ended, and each count: of rank 0, and the highest and median of the rest.
// The twists:
//
//   cyclic     The ranks take turns on the hosts.
//   fails      A host cannot make its ring.
//   dies       A host's first rank is killed in the middle of the wire-up.
//   cut_off    A host has no route.
//   headless   Rank 0 is killed while all wait for the last rank.
//   killed     A host's ranks are killed while they wait for the last rank, and start again.
//   stale      They start again, and the first ones run on.

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <thread>

#include "net/psk.hpp"
#include "scale/board.hpp"
#include "scale/mock_pmi.hpp"
#include "scale/network.hpp"
#include "scale/rank.hpp"
#include "support/process.hpp"

namespace simulation {
namespace {

/// The steps of a restart.
enum Stage : std::uint8_t { kNotBegun, kVictimIsIn, kVictimHasRestarted };

template <class Action>
pid_t in_child(Action action) {
  const pid_t child = ::fork();
  EXPECT(child >= 0);
  if (child != 0) return child;
  try {
    action();
  } catch (const std::exception& error) {
    std::cerr << std::string{error.what()} + '\n';
    ::_exit(1);
  }
  ::_exit(0);
}

template <class Condition>
void wait_until(Condition holds) {
  while (!holds()) std::this_thread::sleep_for(std::chrono::milliseconds{5});
}

void wait_for(const std::vector<pid_t>& processes) {
  for (const pid_t process : processes) ::waitpid(process, nullptr, 0);
}

// A talker answers the other ranks of its host only once it has a parent. A preamble has 16 bytes.
bool has_been_answered(int rank) { return outcome_of(rank).counts.received > 16; }

class SimulatedHost {
 public:
  SimulatedHost(const Plan& plan, int host) : plan_{plan}, host_{host} {}

  void run() {
    become_host(host_);
    ::pthread_barrier_wait(&board().set_up);
    ::pthread_barrier_wait(&board().set_up);
    bring_up(host_, is_victim() && plan_.twist == "cut_off");
    ::pthread_barrier_wait(&board().set_up);
    // The victim comes first, so that other hosts get it as their parent.
    if (has_restart() && !is_victim() && host_ != 0)
      wait_until([] { return board().stage >= kVictimIsIn; });
    std::vector<pid_t> ranks = start_ranks(0);
    if (has_restart() && is_victim()) ranks = restart(ranks);
    if (plan_.twist == "headless" && host_ == 0) {
      await_all_but_the_last();
      ::kill(ranks.front(), SIGKILL);
    }
    if (plan_.launcher == "pmi") serve_pmi(pmi_sockets_);
    wait_for(ranks);
  }

 private:
  [[nodiscard]] bool is_victim() const { return host_ == Plan::kVictim; }
  [[nodiscard]] bool has_restart() const {
    return plan_.twist == "killed" || plan_.twist == "stale";
  }

  std::vector<pid_t> start_ranks(int restarts) {
    std::vector<pid_t> processes;
    for (int local_rank = 0; local_rank < plan_.per_host; ++local_rank) {
      const int rank = plan_.rank_at(host_, local_rank);
      const bool is_last = rank == plan_.ranks - 1;
      if (is_last && plan_.twist == "headless") continue;
      if (is_last && has_restart()) wait_until([] { return board().stage == kVictimHasRestarted; });
      processes.push_back(start_rank(rank, restarts));
    }
    return processes;
  }

  pid_t start_rank(int rank, int restarts) {
    std::array ends{-1, -1};
    if (plan_.launcher == "pmi") {
      EXPECT(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
      pmi_sockets_[rank] = ends[0];
    }
    const pid_t process = in_child([&] {
      for (const auto& [other, socket] : pmi_sockets_) ::close(socket);
      run_rank(plan_, rank, ends[1], restarts);
    });
    ::close(ends[1]);
    return process;
  }

  void await_all_but_the_last() const {
    for (int rank = 1; rank < plan_.ranks - 1; ++rank)
      wait_until([&] { return has_been_answered(rank); });
  }

  std::vector<pid_t> restart(const std::vector<pid_t>& first_ranks) {
    for (int local_rank = 0; local_rank < plan_.per_host; ++local_rank)
      wait_until([&] { return has_been_answered(plan_.rank_at(host_, local_rank)); });
    board().stage = kVictimIsIn;
    await_all_but_the_last();
    if (plan_.twist == "killed") {
      for (const pid_t process : first_ranks) ::kill(process, SIGKILL);
    }
    std::vector<pid_t> ranks = start_ranks(plan_.twist == "stale" ? 1 : 0);
    wait_for(first_ranks);
    board().stage = kVictimHasRestarted;
    return ranks;
  }

  const Plan& plan_;
  int host_;
  std::map<int, int> pmi_sockets_;
};

void make_barrier(pthread_barrier_t& barrier, int processes) {
  pthread_barrierattr_t attributes{};
  ::pthread_barrierattr_init(&attributes);
  ::pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  EXPECT(::pthread_barrier_init(&barrier, &attributes, static_cast<unsigned>(processes)) == 0);
}

void run_job(const Plan& plan) {
  board().ranks = plan.ranks;
  make_barrier(board().set_up, plan.hosts() + 1);
  make_barrier(board().fence, plan.launcher == "pmi" ? plan.hosts() : plan.ranks);
  std::ignore = halyard::Psk::derive("a secret", "starting OpenSSL once for all ranks");
  std::vector<pid_t> hosts;
  hosts.reserve(static_cast<std::size_t>(plan.hosts()));
  for (int host = 0; host < plan.hosts(); ++host)
    hosts.push_back(in_child([&] { SimulatedHost{plan, host}.run(); }));
  ::pthread_barrier_wait(&board().set_up);
  route_between(hosts);
  ::pthread_barrier_wait(&board().set_up);
  ::pthread_barrier_wait(&board().set_up);
  wait_for(hosts);
}

void print_outcomes(const Plan& plan) {
  std::map<std::string, int> endings;
  for (int rank = 0; rank < plan.ranks; ++rank) ++endings[outcome_of(rank).text.data()];
  for (const auto& [text, ranks] : endings) std::cout << ranks << " ranks: " << text << '\n';
  if (endings["joined"] != plan.ranks) return;
  for (int rank = 0; rank < plan.ranks; ++rank) {
    const int opposite = plan.opposite(rank);
    EXPECT(outcome_of(rank).secrets_hash == outcome_of(0).secrets_hash);
    EXPECT(plan.host_of(opposite) == plan.host_of(rank) ||
           outcome_of(rank).opposites_port == outcome_of(opposite).own_port);
  }
}

void print_counts(const Plan& plan) {
  for (const auto& [name, count] : {std::pair{"requests", &Counts::requests},
                                    {"connections", &Counts::connections},
                                    {"messages", &Counts::messages},
                                    {"descriptors", &Counts::descriptors},
                                    {"sent", &Counts::sent},
                                    {"received", &Counts::received},
                                    {"kept", &Counts::kept}}) {
    std::vector<std::int64_t> others;
    for (int rank = 1; rank < plan.ranks; ++rank) others.push_back(outcome_of(rank).counts.*count);
    std::ranges::sort(others);
    std::cout << name << " first " << outcome_of(0).counts.*count << " most " << others.back()
              << " median " << others[others.size() / 2] << '\n';
  }
}

}  // namespace
}  // namespace simulation

int main(int argc, char** argv) try {
  EXPECT(argc == 4 || argc == 5);
  const simulation::Plan plan{argv[1], std::stoi(argv[2]), std::stoi(argv[3]),
                              argc == 5 ? argv[4] : ""};
  EXPECT(plan.ranks > 1 && plan.ranks <= simulation::Board::kMostRanks);
  EXPECT(plan.per_host > 0 && plan.ranks % plan.per_host == 0);
  const rlimit descriptors{simulation::kDescriptorLimit, simulation::kDescriptorLimit};
  EXPECT(::setrlimit(RLIMIT_NOFILE, &descriptors) == 0);
  simulation::run_job(plan);
  simulation::print_outcomes(plan);
  simulation::print_counts(plan);
} catch (const std::exception& error) {
  std::cerr << "simulate_job: " << error.what() << '\n';
  return 1;
}
