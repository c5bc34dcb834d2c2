#pragma once

#include <chrono>
#include <string>

#include "bootstrap/posts.hpp"

namespace halyard::bootstrap {

using Deadline = std::chrono::steady_clock::time_point;

/// The ranks of one join, once they have met. It is all that the wire-up knows of a launcher.
class Exchange {
 public:
  Exchange(int rank, int size) : rank_{rank}, size_{size} {}
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  virtual ~Exchange() = default;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  /// Waits for all ranks, and returns the topics of `own` with what all have posted to them. Throws
  /// `launcher_failure`, `version_mismatch` or `timed_out`.
  virtual Posts round(Posts own, Deadline deadline) = 0;

 private:
  int rank_;
  int size_;
};

/// How ranks that meet reach those of other hosts.
struct Network {
  /// The interfaces that the user prefers, with commas between them.
  std::string interfaces;
  std::chrono::nanoseconds connect_timeout{};
};

}  // namespace halyard::bootstrap
