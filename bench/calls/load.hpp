#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "histogram.hpp"

namespace bench::calls {

using Clock = std::chrono::steady_clock;
using Bytes = std::span<const std::byte>;

/// Of every call, on every library.
inline constexpr std::chrono::seconds kDeadline{60};

/// How many clients may have a call under way at once, so that memory is bounded.
std::size_t calls_in_flight(std::size_t clients, std::size_t bytes);

/// A call, whose reply must repeat its request.
struct Call {
  // Both throw if the reply is wrong.
  void check_size(std::size_t size) const;
  void check_piece(std::size_t offset, Bytes piece) const;

  std::size_t client = 0;
  /// Stays valid and unchanged for as long as the `Load` lives.
  Bytes request;
  /// Otherwise only the two ends are compared, so that the check takes little of the time.
  bool compares_all = false;
  Clock::time_point start;
};

/// Decides which of one thread's clients calls next and with what, and times the calls.
class Load {
 public:
  Load(std::size_t clients, std::size_t in_flight, std::size_t bytes);

  /// Starts a turn in which each client calls, and every byte is compared. It is not recorded.
  void begin_warm_up();
  void begin_turn();

  /// Fills in the next call, unless the turn is over.
  bool start(Call& call);
  void finish(const Call& call);

  /// How many calls to keep under way.
  [[nodiscard]] std::size_t in_flight() const { return in_flight_; }
  [[nodiscard]] std::uint64_t calls_in_turn() const { return started_ - first_of_turn_; }
  [[nodiscard]] const Histogram& latencies() const { return latencies_; }
  [[nodiscard]] const std::vector<std::uint64_t>& calls_by_client() const {
    return calls_by_client_;
  }

 private:
  std::size_t in_flight_;
  std::size_t bytes_;
  std::vector<std::byte> noise_;
  /// The clients with no call under way, of which the first has waited longest.
  std::deque<std::size_t> idle_;
  bool warms_up_ = false;
  Clock::time_point end_of_turn_;
  std::uint64_t started_ = 0;
  std::uint64_t first_of_turn_ = 0;
  Histogram latencies_;
  std::vector<std::uint64_t> calls_by_client_;
};

}  // namespace bench::calls
