#include "messaging/operations.hpp"

#include <utility>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "messaging/claims.hpp"
#include "messaging/connection.hpp"
#include "messaging/handles.hpp"
#include "messaging/pending.hpp"
#include "messaging/pending_batch.hpp"

namespace halyard::messaging {
namespace {

using Goal = protocol::ReceiveOperation::Goal;

class PendingSend final : public protocol::SendOperation, public Transfer {
 public:
  template <class Request>
  PendingSend(Request& request, detail::Completion& completion)
      : SendOperation{std::move(request.pieces)},
        Transfer{request.target->engine, completion, request.options.timeout},
        connection_{connection_of(*request.target)} {
    header = request.options.header;
    protocol = request.options.protocol;
  }

  void start(MessageId message_id) {
    id = message_id;
    connection_.start_send(*this);
  }

  void finish(const error_code& error) override {
    if (reply != nullptr) detail::Access::hold(result<Message>(), *reply);
    complete(error);
  }

 private:
  Connection* try_cancel(const error_code& reason, Rest rest) override {
    return cancel_send(connection_, *this, reason, rest);
  }

  [[nodiscard]] std::uint64_t bytes_moved(const Counters& counters) const override {
    return counters.bytes_sent;
  }

  Connection& connection_;
};

bool try_batch(const detail::SendRequest& request, detail::Completion& completion) {
  Connection& connection = connection_of(*request.target);
  const auto pieces = request.pieces.views();
  const bool cancellable = completion.ticket != 0 || request.options.timeout.limited();
  return connection.in_burst() && !cancellable && pieces.size() == 1 &&
         request.options.header.empty() &&
         PendingBatch::try_add(connection, {.id = request.id, .pieces = pieces},
                               request.options.protocol, completion,
                               [&] { return new PendingBatch{connection.engine()}; });
}

class PendingReceive final : public protocol::ReceiveOperation, public Transfer {
 public:
  PendingReceive(Engine& engine, detail::Completion& completion, Timeout timeout, Goal wanted,
                 MutablePieces&& list)
      : ReceiveOperation{wanted, std::move(list)}, Transfer{engine, completion, timeout} {}

  template <class Request>
  void start(const Request& request) {
    id = request.id;
    if (goal == Goal::data) {
      info = &result<MessageInfo>();
      holds = claim() != nullptr;
    }
    if (request.from == detail::From::this_endpoint) {
      source = &connection_of(*request.target).channel().receiver();
    } else if (engine().is_shut_down()) {
      return complete(Error::worker_closed);
    }
    engine().matcher().start(*this);
  }

  void finish(const error_code& error) override {
    if (goal == Goal::envelope && !error) detail::Access::hold(result<Message>(), *envelope);
    if (claim() != nullptr && !error) [[unlikely]]
      holds ? claim_data(*claim(), *this) : claim_message(*claim());
    complete_now_delete_later(error);
  }

 private:
  Connection* try_cancel(const error_code& reason, Rest rest) override {
    return cancel_receive(*this, reason, rest);
  }

  [[nodiscard]] std::uint64_t bytes_moved(const Counters& counters) const override {
    return counters.bytes_received;
  }
};

class PendingWait final : public protocol::WaitOperation, public Pending, TransferOrder::Entry {
 public:
  using For = detail::WaitRequest::For;

  PendingWait(const detail::WaitRequest& request, detail::Completion& completion)
      : Pending{request.target->engine, completion, request.options.timeout},
        connection_{connection_of(*request.target)},
        what_{request.what},
        watches_peer_{what_ == For::close && !request.options.timeout.limited()} {}

  void start() {
    if (what_ == For::end) return connection_.channel().start_wait_for_end(*this);
    mark = connection_.channel().sender().next_serial();
    if (watches_peer_) look_later();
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
    engine().loop().poller().start_timer(*this,
                                         engine().settings().peer_timeout / kLooksPerTimeout);
  }

  // A peer that computes or is stopped is waited for. One that keeps answering, and yet takes
  // nothing, may never do so.
  void on_timer() override {
    if (!watches_peer_) return cancel(timed_out());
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
  bool watches_peer_;
  int idle_looks_ = 0;
  std::uint64_t acks_ = UINT64_MAX;
  std::uint64_t moves_ = 0;
  /// Why some of what came before has not arrived, although the channel may know of nothing.
  error_code shortfall_;
};

}  // namespace

void begin(detail::SendRequest& request, detail::Completion& completion) {
  if (!try_batch(request, completion)) (new PendingSend{request, completion})->start(request.id);
}

void begin(detail::CallRequest& request, detail::Completion& completion) {
  auto* call = new PendingSend{request, completion};
  call->role = protocol::kCall;
  call->start(request.id);
}

void begin(detail::ReplyRequest& request, detail::Completion& completion) {
  connection_of(*request.target)
      .use()
      .start_reply(*request.call, *new PendingSend{request, completion});
}

[[gnu::flatten]] void begin(detail::ReceiveDataRequest& request, detail::Completion& completion) {
  (new PendingReceive{request.target->engine, completion, request.options.timeout, Goal::data,
                      std::move(request.pieces)})
      ->start(request);
}

void begin(detail::ReceiveRequest& request, detail::Completion& completion) {
  (new PendingReceive{
       request.target->engine, completion, request.options.timeout, Goal::envelope, {}})
      ->start(request);
}

void begin(detail::FetchRequest& request, detail::Completion& completion) {
  auto* fetch = new PendingReceive{request.target->engine, completion, request.options.timeout,
                                   Goal::fetch, std::move(request.pieces)};
  request.message->receiver.fetch(*request.message, *fetch);
}

void begin(detail::WaitRequest& request, detail::Completion& completion) {
  (new PendingWait{request, completion})->start();
}

}  // namespace halyard::messaging
