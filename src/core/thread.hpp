#pragma once

#include <csignal>
#include <halyard/core/error.hpp>
#include <system_error>
#include <thread>
#include <utility>

namespace halyard {

/// Blocks this thread's signals for a scope. A thread started meanwhile inherits the mask, and so
/// never takes one of the program's signals. Faults still reach the program's handlers.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t blocked{};
    ::sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) {
      ::sigdelset(&blocked, fault);
    }
    ::pthread_sigmask(SIG_BLOCK, &blocked, &programs_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { ::pthread_sigmask(SIG_SETMASK, &programs_, nullptr); }

 private:
  sigset_t programs_{};
};

/// Starts a thread that takes none of the program's signals. Throws a system error.
template <class Function>
std::thread start_thread(Function function) try {
  const BlockedSignals blocked;
  return std::thread{std::move(function)};
} catch (const std::system_error& error) {
  throw system_error{error.code().value(), boost::system::system_category(), "starting a thread"};
}

}  // namespace halyard
