#include "tools/run/family.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>
#include <system_error>
#include <vector>

namespace halyard::run {
namespace {

// SIGUSR1 tells the child of its parent's death, because the user may have the others ignored.
constexpr std::array kEndingSignals{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1};

volatile std::sig_atomic_t last_ending_signal = 0;

struct UsersSignals {
  sigset_t mask{};
  sigset_t ignored{};
};

UsersSignals users;

void handle(int signal, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;  // Without SA_RESTART, so that it ends a blocked write.
  struct sigaction before{};
  ::sigaction(signal, &action, &before);
  if (before.sa_handler != SIG_IGN) return;
  ::sigaddset(&users.ignored, signal);
  if (signal != SIGUSR1 && signal != SIGCHLD) ::sigaction(signal, &before, nullptr);
}

void take_over_signals() {
  sigset_t ours{};
  ::sigemptyset(&ours);
  ::sigaddset(&ours, SIGCHLD);
  for (const int signal : kEndingSignals) ::sigaddset(&ours, signal);
  ::pthread_sigmask(SIG_BLOCK, &ours, &users.mask);
  for (const int signal : kEndingSignals) {
    handle(signal, [](int caught) { last_ending_signal = caught; });
  }
  handle(SIGCHLD, [](int /*caught*/) {});
  handle(SIGPIPE, SIG_IGN);
}

pid_t parent_of(const std::filesystem::path& process) {
  std::string line;
  std::getline(std::ifstream{process / "stat"}, line, '\0');
  char state = 0;
  pid_t parent = 0;
  std::istringstream{line.substr(line.rfind(')') + 1)} >> state >> parent;
  return parent;
}

[[noreturn]] void be_the_child(pid_t parent, const std::function<int()>& work) {
  int status = 1;
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::prctl(PR_SET_PDEATHSIG, SIGUSR1);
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
    if (ending_signal() != passed_on) ::kill(child, passed_on = ending_signal());
  }
  kill_all_descendants();
  return shell_status(status);
}

int ending_signal() { return last_ending_signal; }

const sigset_t& open_signal_mask() {
  static const sigset_t none{};
  return none;
}

void restore_users_signals() {
  for (int signal = 1; signal < SIGRTMIN; ++signal) {
    static_cast<void>(
        std::signal(signal, ::sigismember(&users.ignored, signal) == 1 ? SIG_IGN : SIG_DFL));
  }
  ::pthread_sigmask(SIG_SETMASK, &users.mask, nullptr);
}

// Only children are killed, whose ids cannot be reused yet. Theirs then become this process's.
void kill_all_descendants() {
  while (::waitpid(-1, nullptr, WNOHANG) >= 0) {
    std::error_code gone;
    std::vector<pid_t> killed;
    for (const auto& entry : std::filesystem::directory_iterator{"/proc", gone}) {
      const auto process =
          static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
      if (process <= 0 || parent_of(entry.path()) != ::getpid()) continue;
      if (::kill(process, SIGKILL) == 0) killed.push_back(process);
    }
    if (killed.empty()) return;  // What is left has become another user's.
    for (const pid_t process : killed) ::waitpid(process, nullptr, 0);
  }
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

}  // namespace halyard::run
