#pragma once

#include <cstdint>
#include <deque>
#include <ostream>
#include <random>
#include <vector>

#include "soak/footprint.hpp"

namespace soak {

/// Two long-lived processes join one job after another with a short-lived third, which is killed,
/// stopped or left alone. A lasting job of the two, on the same workers, must never notice.
class Jobs {
 public:
  explicit Jobs(std::uint64_t seed);

  void play_round();
  /// Of the long-lived processes.
  std::vector<Footprint> footprints();
  /// They must leave in good order.
  void finish();
  void report(std::ostream& out) const;

 private:
  enum class Fate : std::uint8_t { leaves, stopped, killed };

  void play_round(std::uint64_t layout, Fate fate);
  void pause_at_random(std::uint64_t most_microseconds);

  std::mt19937_64 random_;
  std::deque<test::Process> survivors_;
  std::size_t rounds_ = 0;
  std::size_t kills_ = 0;
  std::size_t stops_ = 0;
  std::size_t steps_ = 0;
};

}  // namespace soak
