#include "messaging/operations.hpp"

#include <utility>

#include "messaging/connection.hpp"
#include "messaging/handles.hpp"
#include "messaging/pending.hpp"
#include "messaging/pending_batch.hpp"

namespace halyard::messaging {
namespace {

using protocol::Cancellation;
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
  Connection* try_cancel(const error_code& reason) override {
    Connection& connection = connection_;
    return connection.use().cancel(*this, reason) == Cancellation::done ? nullptr : &connection;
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
    if (goal == Goal::data) info = &result<MessageInfo>();
    if (request.from == detail::From::this_endpoint) {
      source = &connection_of(*request.target).channel().receiver();
    } else if (engine().is_shut_down()) {
      return complete(Error::worker_closed);
    }
    engine().matcher().start(*this);
  }

  void finish(const error_code& error) override {
    if (goal == Goal::envelope && !error) detail::Access::hold(result<Message>(), *envelope);
    complete_now_delete_later(error);
  }

 private:
  Connection* try_cancel(const error_code& reason) override {
    if (protocol::Matcher::cancel(*this, reason) == Cancellation::done) return nullptr;
    return &connection_of(*envelope);
  }

  [[nodiscard]] std::uint64_t bytes_moved(const Counters& counters) const override {
    return counters.bytes_received;
  }
};

class PendingWait final : public protocol::WaitOperation, public Pending {
 public:
  using For = detail::WaitRequest::For;

  PendingWait(const detail::WaitRequest& request, detail::Completion& completion)
      : Pending{request.target->engine, completion, request.options.timeout},
        connection_{connection_of(*request.target)},
        what_{request.what} {}

  void start() {
    switch (what_) {
      case For::flush:
        return connection_.use().start_flush(*this);
      case For::close:
        return connection_.use().start_close(*this);
      case For::end:
        return connection_.channel().start_wait_for_end(*this);
    }
  }

  void finish(const error_code& error) override { complete(error); }

  void cancel(const error_code& reason) override {
    Connection* half_closed = what_ == For::close ? &connection_ : nullptr;
    complete(reason);
    if (half_closed != nullptr) half_closed->abort();
  }

 private:
  Connection& connection_;
  For what_;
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
