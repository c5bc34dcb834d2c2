#pragma once

#include <csignal>
#include <halyard/core/error.hpp>
#include <system_error>
#include <thread>
#include <utility>

namespace halyard {

/// A thread that takes none of the program's signals. Throws a system error.
template <class Function>
std::thread start_thread(Function function) try {
  return std::thread{[function = std::move(function)]() mutable {
    sigset_t all{};
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    function();
  }};
} catch (const std::system_error& error) {
  throw system_error{error.code().value(), boost::system::system_category(), "starting a thread"};
}

}  // namespace halyard
