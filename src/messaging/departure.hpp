#pragma once

#include <optional>

#include "messaging/lifeline.hpp"
#include "protocol/channel.hpp"

namespace halyard::messaging {

class Connection;

/// Decides when a connection's link may close. It follows the lifeline, on which the two sides
/// confirm a close or say that they leave, and whose end shows that the peer has gone.
class Departure {
 public:
  /// `is_indirect`: the socket leads through a proxy or an address translation.
  Departure(Connection& connection, transport::Link& link, bool is_indirect);

  Lifeline& lifeline() { return lifeline_; }
  void read_lifeline();
  void on_lifeline_bytes(Bytes bytes);

  void before_send() {
    if (is_on_ucx_tcp_) look_at_lifeline();
  }
  void after_pump() {
    if (channel_.peer_has_closed() || has_left_) [[unlikely]]
      take_next_step();
  }

  /// Tells the peer that this side has dropped its endpoint.
  void announce();
  /// The link is closing.
  void end();

  /// Keeps the worker's shutdown from waiting for this peer to read the completed sends.
  void give_up_on_peer() { is_given_up_ = true; }
  /// Like `give_up_on_peer`, but only until the peer is heard from again.
  void suspect_peer() { suspected_at_ = channel_.signs_of_life(); }

  // See `Resource`.
  [[nodiscard]] bool wants_to_linger() const;
  [[nodiscard]] bool has_undelivered_sends() const;
  /// Whether the lifeline's bytes might be lost behind others, if this process exited now.
  [[nodiscard]] bool is_lifeline_congested() const {
    return link_.carries_lifeline() && link_.has_unsafe_bytes(0);
  }

 private:
  void take_next_step();
  void say_farewell();
  void look_at_lifeline();
  void on_lifeline();
  void on_lifeline_news();
  void await_last_frames();
  void wait(Clock::duration time);
  void on_timer();

  Connection& connection_;
  transport::Link& link_;
  protocol::Channel& channel_;
  Clock::duration peer_timeout_;
  bool is_indirect_;
  bool is_on_ucx_tcp_ = link_.transport() == Transport::tcp && !link_.carries_lifeline();
  bool has_left_ = false;
  bool farewell_sent_ = false;
  bool is_given_up_ = false;
  std::optional<std::uint64_t> suspected_at_;
  std::uint64_t frames_at_last_look_ = 0;
  Clock::time_point last_look_at_lifeline_;
  Lifeline lifeline_;
  CallbackTimer timer_{[this] { on_timer(); }};
};

}  // namespace halyard::messaging
