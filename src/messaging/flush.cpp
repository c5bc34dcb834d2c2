// An endpoint's flush, its close, and the wait for its end.

#include <utility>

#include "core/asio_errors.hpp"
#include "core/text.hpp"
#include "messaging/adapters.hpp"
#include "messaging/connection.hpp"
#include "progress/pending.hpp"

namespace halyard::messaging {
namespace {

class PendingWait final : public protocol::WaitOperation,
                          public Pending,
                          TransferOrder::Entry,
                          Timer {
 public:
  using For = detail::WaitDescriptor::For;

  PendingWait(const detail::WaitDescriptor& descriptor, Request& request)
      : Pending{descriptor.target->engine, request, descriptor.options.timeout},
        connection_{connection_of(*descriptor.target)},
        what_{descriptor.what} {
    if (what_ == For::close && !descriptor.options.timeout.limited()) look_later();
  }

  void start() {
    if (what_ == For::end) return connection_.channel().start_wait_for_end(*this);
    mark = connection_.channel().sender().next_serial();
    connection_.transfers().add_wait(*this);
  }

  void finish(const error_code& error) override { complete(error ? error : shortfall_); }

  void cancel(const error_code& reason) override {
    Connection* half_closed = what_ == For::close ? &connection_ : nullptr;
    complete(reason);
    if (half_closed != nullptr) half_closed->abort_for_user();
  }

 private:
  static constexpr int kLooksPerTimeout = 4;

  [[nodiscard]] bool is_wait() const override { return true; }

  void on_turn(const error_code& loss) override {
    if (loss) shortfall_ = loss;
    protocol::Channel& channel = connection_.use();
    if (what_ == For::flush) return channel.start_flush(*this);
    if (!connection_.is_in_job()) return connection_.start_close(*this);
    // The job needs its connection, so only what the endpoint's users do on it ends.
    channel.end_receives_and_calls(Error::endpoint_closed);
    channel.start_flush(*this);
  }

  void look_later() {
    scheduler().poller().start_timer(*this, scheduler().settings().peer_timeout / kLooksPerTimeout);
  }

  // A close with no timeout waits for a peer that computes or is stopped. A peer that keeps
  // answering pings, and yet takes nothing, may never do so.
  void on_timer() override {
    protocol::Channel& channel = connection_.use();
    const bool has_answered = std::exchange(acks_, channel.acks()) != channel.acks();
    if (has_answered) channel.ping();
    const std::uint64_t moves = channel.sender().moves();
    idle_looks_ = std::exchange(moves_, moves) != moves ? 0 : idle_looks_ + (has_answered ? 1 : 0);
    look_later();
    if (idle_looks_ < kLooksPerTimeout) return;
    const error_code reason = explained(
        timed_out(),
        "the peer runs, but has taken nothing for peer_timeout, so the close gave up what it had "
        "not asked for");
    if (channel.give_up_untaken(reason)) shortfall_ = reason;
  }

  Connection& connection_;
  For what_;
  int idle_looks_ = 0;
  std::uint64_t acks_ = UINT64_MAX;
  std::uint64_t moves_ = 0;
  /// Why an earlier send or transfer did not arrive, even if the channel reports no error.
  error_code shortfall_;
};

}  // namespace
}  // namespace halyard::messaging

namespace halyard::detail {

void submit(WaitDescriptor& descriptor, Request& request) {
  (new messaging::PendingWait{descriptor, request})->start();
}

std::string describe(const WaitDescriptor& descriptor) {
  const char* action = descriptor.what == WaitDescriptor::For::flush ? "flush" : "close";
  return concat(action, " of the connection to ", messaging::peer_of(*descriptor.target));
}

HALYARD_INSTANTIATE(WaitDescriptor);

}  // namespace halyard::detail
