#pragma once

#include <atomic>
#include <cstdint>
#include <halyard/core/error.hpp>

namespace halyard::detail {

struct Claim;
class Pending;

/// One operation's outcome, in storage that its caller owns until it is done.
struct Request {
  /// Who learns that the request is done.
  enum class Waiter : std::uint8_t {
    thread,     ///< A thread that is blocked on it.
    poller,     ///< A thread that will test it or wait for it later.
    handler,    ///< `consume`, which the worker runs between the steps of its loop.
    operation,  ///< `consume`, at once: the request is part of a larger operation.
  };
  enum class Action : std::uint8_t { invoke, destroy };

  /// Once this is true, any thread may read the outcome and reuse the storage.
  [[nodiscard]] bool test() const { return done.load(std::memory_order_acquire); }

  void (*consume)(Request&, Action) = nullptr;
  Request* next = nullptr;
  /// The state of an operation that did not finish inside `submit`. Valid until it is done.
  Pending* pending = nullptr;
  /// Names the request in a cancellation from another thread. Zero if there can be none.
  std::uint64_t ticket = 0;
  /// Set if a cancellation can give back what the operation takes.
  Claim* claim = nullptr;
  error_code error;
  std::atomic<bool> done = false;
  Waiter waiter = Waiter::thread;
};

template <class Result>
struct RequestOf : Request {  // NOLINT(cppcoreguidelines-pro-type-member-init): set at the end
  Result result;
};

template <>
struct RequestOf<void> : Request {};

}  // namespace halyard::detail
