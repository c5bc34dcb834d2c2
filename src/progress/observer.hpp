#pragma once

#include <chrono>
#include <halyard/core/error.hpp>
#include <string>
#include <string_view>

#include "core/intrusive_list.hpp"

// How the layers above look at a worker's operations, at no cost to those that end soon.
namespace halyard {

namespace detail {
class Pending;
}

/// Keeps a record of what its worker is doing. It must not start or end any operation.
class Observer : public ListHook<Observer> {
 public:
  static constexpr std::chrono::milliseconds kBeat{250};

  /// Called once in each `kBeat` while the loop polls, or sleeps with operations pending.
  virtual void on_beat() = 0;
  /// Called at least for each operation whose `Pending::watch` has been called.
  virtual void on_end(const void* operation, const error_code& error) = 0;

 protected:
  ~Observer() = default;
};

/// Finds out why an operation is about to time out.
class Inquirer {
 public:
  /// Shorter timeouts get no diagnosis, because programs poll with them.
  static constexpr std::chrono::milliseconds kShortestTimeout{40};

  /// Called shortly before the timeout, so that the answers of other processes are in by then.
  virtual void inquire(const detail::Pending& operation) = 0;
  /// Returns `timed_out`, with all that is known as its message.
  virtual error_code explain_timeout(const detail::Pending& operation) = 0;

  static constexpr std::string_view kTimedOut = "timed out";

  /// For an operation that words its timeout itself: what to put after that. It may be empty.
  static std::string diagnosis_in(const error_code& timeout) {
    const std::string text = timeout.message();
    return text.starts_with(kTimedOut) ? text.substr(kTimedOut.size()) : std::string{};
  }

 protected:
  ~Inquirer() = default;
};

}  // namespace halyard
