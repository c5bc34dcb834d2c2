#include "tools/run/family.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <iostream>
#include <map>
#include <system_error>
#include <utility>
#include <vector>

#include "core/process.hpp"

namespace halyard::run {
namespace {

constexpr std::array kStopSignals{SIGTSTP, SIGTTIN, SIGTTOU};

// The signal for the parent's death. SIGCONT is the only one that a stopped child can handle.
constexpr int kParentsDeath = SIGCONT;

// A rank's own handler of a stop signal gets this long, for example to restore the terminal.
constexpr timespec kTimeToStop{.tv_sec = 0, .tv_nsec = 100'000'000};

/// The parent's process id in the guarded child, and zero in the parent.
volatile std::sig_atomic_t guarding_parent = 0;
/// A stop signal, SIGCONT or zero.
volatile std::sig_atomic_t job_control_signal = 0;
volatile std::sig_atomic_t job_control_reached_all = 0;
volatile std::sig_atomic_t last_ending_signal = 0;
volatile std::sig_atomic_t came_from_keyboard = 0;
volatile std::sig_atomic_t signal_for_ranks = 0;

// The signal settings that halyard-run was started with.
sigset_t users_mask{};
sigset_t users_ignored{};

using Handler = void (*)(int, siginfo_t*, void*);

// A signal that the user ignores stays ignored, unless halyard-run cannot work without it.
void handle(int signal, Handler handler) {
  struct sigaction action{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO;  // Without SA_RESTART, so that it ends a blocked write.
  struct sigaction before{};
  ::sigaction(signal, &action, &before);
  if (before.sa_handler != SIG_IGN) return;
  ::sigaddset(&users_ignored, signal);
  if (signal != kParentsDeath && signal != SIGCHLD) ::sigaction(signal, &before, nullptr);
}

void note_ending(int signal, siginfo_t* origin, void* /*context*/) {
  last_ending_signal = signal;
  came_from_keyboard =
      origin->si_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT) ? 1 : 0;
}

void note_job_control(int signal, siginfo_t* origin, void* /*context*/) {
  if (guarding_parent != 0 && ::getppid() != guarding_parent) {
    last_ending_signal = SIGKILL;
    came_from_keyboard = 0;
  }
  job_control_signal = signal;
  job_control_reached_all = origin->si_code == SI_KERNEL ? 1 : 0;
}

sigset_t set_of(int signal) {
  sigset_t set{};
  ::sigemptyset(&set);
  ::sigaddset(&set, signal);
  return set;
}

void restore_users_action(int signal) {
  static_cast<void>(
      std::signal(signal, ::sigismember(&users_ignored, signal) == 1 ? SIG_IGN : SIG_DFL));
}

void give_back(int signal) {
  restore_users_action(signal);
  const sigset_t set = set_of(signal);
  ::pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
}

/// Blocks the signal, so that `handler` runs only during a wait with `open_signal_mask`.
void take_over(int signal, Handler handler) {
  const sigset_t set = set_of(signal);
  ::pthread_sigmask(SIG_BLOCK, &set, nullptr);
  handle(signal, handler);
}

bool is_continued_within(const timespec& time) {
  const sigset_t set = set_of(SIGCONT);
  return ::sigtimedwait(&set, nullptr, &time) == SIGCONT;
}

/// Stops the descendants and then this process, and returns when this one is continued.
void suspend(int signal, bool reached_all) {
  if (!reached_all) signal_descendants(signal);
  if (is_continued_within(kTimeToStop)) return;
  signal_descendants(SIGSTOP);
  if (is_continued_within({})) return;
  // Stops by the signal that came, so that a shell can show the reason.
  give_back(signal);
  static_cast<void>(std::raise(signal));
  take_over(signal, note_job_control);
  // The kernel ignores that signal where no shell controls the job, as under a batch system.
  if (!is_continued_within({}) && !reached_all) static_cast<void>(std::raise(SIGSTOP));
}

void pass_on_job_control() {
  const int signal = job_control_signal;
  job_control_signal = 0;
  if (signal == 0) return;
  if (signal != SIGCONT) suspend(signal, job_control_reached_all != 0);
  signal_descendants(SIGCONT);
}

void take_over_signals() {
  ::pthread_sigmask(SIG_BLOCK, nullptr, &users_mask);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) take_over(signal, note_ending);
  for (const int signal : {SIGUSR1, SIGUSR2})
    take_over(signal, [](int caught, siginfo_t*, void*) { signal_for_ranks = caught; });
  for (const int signal : kStopSignals) take_over(signal, note_job_control);
  take_over(SIGCONT, note_job_control);
  take_over(SIGCHLD, [](int, siginfo_t*, void*) {});
  handle(SIGPIPE, [](int, siginfo_t*, void*) {});
}

/// Maps each process on this host to its children.
std::multimap<pid_t, pid_t> family_tree() {
  std::multimap<pid_t, pid_t> tree;
  std::error_code gone;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc", gone}) {
    const auto process =
        static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (process > 0) tree.emplace(parent_of(process), process);
  }
  return tree;
}

[[noreturn]] void be_the_child(pid_t parent, const std::function<int()>& work) {
  int status = 1;
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  guarding_parent = parent;
  for (const int signal : kStopSignals) give_back(signal);
  ::prctl(PR_SET_PDEATHSIG, kParentsDeath);
  ::prctl(PR_SET_NAME, "halyard-job");  // Killing by name must spare one of the two.
  try {
    if (::getppid() == parent) status = work();
  } catch (const std::exception& error) {
    std::cerr << "halyard-run: " << error.what() << '\n';
  }
  kill_all_descendants();
  ::_exit(status);
}

}  // namespace

int run_in_guarded_child(const std::function<int()>& work) {
  take_over_signals();
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) throw std::system_error{errno, std::generic_category(), "fork"};
  if (child == 0) be_the_child(parent, work);

  int status = 0;
  for (int passed_on = 0; ::waitpid(child, &status, WNOHANG) == 0;) {
    ::ppoll(nullptr, 0, nullptr, &open_signal_mask());
    pass_on_job_control();
    if (const int signal = take_signal_for_ranks()) ::kill(child, signal);
    if (std::exchange(passed_on, ending_signal()) != ending_signal() &&
        !ending_signal_reached_all())
      ::kill(child, ending_signal());
  }
  kill_all_descendants();
  return shell_status(status);
}

int ending_signal() { return last_ending_signal; }

bool ending_signal_reached_all() { return came_from_keyboard != 0; }

int take_signal_for_ranks() {
  const int signal = signal_for_ranks;
  signal_for_ranks = 0;
  return signal;
}

const sigset_t& open_signal_mask() {
  static const sigset_t none{};
  return none;
}

void restore_users_signals() {
  for (int signal = 1; signal < SIGRTMIN; ++signal) restore_users_action(signal);
  ::pthread_sigmask(SIG_SETMASK, &users_mask, nullptr);
}

std::vector<pid_t> descendants(const std::vector<pid_t>& spared) {
  const auto tree = family_tree();
  std::vector<pid_t> family{::getpid()};
  // The bound is for process ids that were reused while the tree was read, and so form a cycle.
  for (std::size_t i = 0; i < family.size() && i <= tree.size(); ++i) {
    const auto [first, last] = tree.equal_range(family[i]);
    for (auto child = first; child != last; ++child) {
      if (std::ranges::count(spared, child->second) == 0) family.push_back(child->second);
    }
  }
  return {family.begin() + 1, family.end()};
}

void signal_descendants(int signal, const std::vector<pid_t>& spared) {
  for (const pid_t process : descendants(spared)) ::kill(process, signal);
}

// Kills only direct children, whose ids cannot be reused before they are reaped. Their children are
// then adopted by this process, and killed in the next round.
void kill_all_descendants() {
  while (::waitpid(-1, nullptr, WNOHANG) >= 0) {
    std::vector<pid_t> killed;
    for (const auto& [parent, process] : family_tree()) {
      if (parent == ::getpid() && ::kill(process, SIGKILL) == 0) killed.push_back(process);
    }
    if (killed.empty()) return;  // What is left has become another user's.
    for (const pid_t process : killed) ::waitpid(process, nullptr, 0);
  }
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

}  // namespace halyard::run
