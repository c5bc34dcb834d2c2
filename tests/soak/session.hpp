#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <random>

#include "support/side.hpp"

namespace soak {

using Clock = std::chrono::steady_clock;

inline constexpr Clock::duration kHangsAfter = std::chrono::seconds{30};
/// The shortest `cancel_grace` of any process.
inline constexpr Clock::duration kGrace = std::chrono::milliseconds{300};

struct Totals {
  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;
  std::uint64_t cancellations = 0;
};

/// One side of a connection: it sends, receives, calls and answers at random, cuts all of these
/// short at random, and throws out of the loop at any wrong, lost or repeated message.
class Session : public std::enable_shared_from_this<Session> {
 public:
  Session(halyard::Endpoint peer, std::uint64_t seed, Totals& totals)
      : peer_{std::move(peer)}, random_{seed}, totals_{totals} {}

  void start();

  halyard::Endpoint& peer() { return peer_; }
  /// When the last of its activities saw the connection end.
  [[nodiscard]] std::optional<Clock::time_point> ended_at() const { return ended_at_; }
  [[nodiscard]] halyard::error_code error() const { return error_; }
  /// Messages and calls that have come through.
  [[nodiscard]] std::uint64_t progress() const { return std::min(received_, answered_); }

 private:
  test::Task send_messages();
  test::Task receive_messages();
  test::Task make_calls();
  test::Task answer_calls();
  void spawn(test::Task task);

  std::size_t random_size();
  halyard::Buffer buffer_of_random_kind(std::size_t size);
  halyard::Buffer copy_of(halyard::ConstView bytes);
  halyard::Timeout random_timeout();
  halyard::SendOptions random_options();
  /// Throws `error` unless it only says that one operation was cut short.
  bool was_cut_short(const halyard::error_code& error);

  halyard::Endpoint peer_;
  std::mt19937_64 random_;
  Totals& totals_;
  std::uint64_t received_ = 0;
  std::uint64_t answered_ = 0;
  int activities_ = 0;
  halyard::error_code error_;
  std::optional<Clock::time_point> ended_at_;
};

}  // namespace soak
