#pragma once

#include <memory>

#include "job/address_book.hpp"
#include "net/dialer.hpp"

namespace halyard::job {

/// Connects to a rank. It keeps dialling for as long as the rank's host answers within each
/// `patience`.
class RankDialer {
 public:
  /// It starts after `pause`.
  RankDialer(Poller& poller, Clock::duration patience, Contact peer, Clock::duration pause,
             Dialer::OnDone on_done);

  /// Once one address has refused, the silence of the others counts after this time.
  void set_patience_after_refusal(Clock::duration time) { patience_after_refusal_ = time; }
  /// For the moment of a failure: the addresses that have not answered.
  [[nodiscard]] std::vector<SocketAddress> silent_addresses() const {
    return dialer_->silent_addresses();
  }

 private:
  void dial();
  void probe_host();
  [[nodiscard]] bool is_busy() const;
  void on_limit();
  void finish(error_code error, Socket socket, SocketAddress address);

  Poller& poller_;
  Clock::duration patience_;
  Clock::duration patience_after_refusal_ = patience_;
  Clock::time_point patience_ends_;
  Contact peer_;
  Dialer::OnDone on_done_;
  std::unique_ptr<Dialer> dialer_;
  std::unique_ptr<Dialer> probe_;
  CallbackTimer probe_timer_{[this] { probe_host(); }};
  CallbackTimer redial_{[this] { dial(); }};
  CallbackTimer limit_{[this] { on_limit(); }};
};

}  // namespace halyard::job
