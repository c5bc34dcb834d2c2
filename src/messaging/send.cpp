// An endpoint's sends and calls, and replies.

#include <utility>

#include "core/text.hpp"
#include "messaging/adapters.hpp"
#include "messaging/cancellation.hpp"
#include "messaging/send_batch.hpp"

namespace halyard::messaging {
namespace {

class PendingSend final : public protocol::SendOperation, public PayloadOperation {
 public:
  template <class Descriptor>
  PendingSend(Descriptor& descriptor, Request& request)
      : SendOperation{std::move(descriptor.pieces)},
        PayloadOperation{descriptor.target->engine, request, descriptor.options.timeout},
        connection_{connection_of(*descriptor.target)} {
    header = descriptor.options.header;
    protocol = descriptor.options.protocol;
    is_held = bool{descriptor.options.queue};
  }

  void start(MessageId message_id) {
    id = message_id;
    connection_.start_send(*this);
  }

  void finish(const error_code& error) override {
    if (reply != nullptr) detail::HandleAccess::hold(result<Message>(), *reply);
    complete(error);
  }

 private:
  void on_queue_turn() override { connection_.use().release(*this); }

  Connection* try_cancel(const error_code& reason, Rest rest) override {
    return cancel_send(connection_, *this, reason, rest);
  }
  [[nodiscard]] Direction direction() const override { return Direction::sending; }
  [[nodiscard]] bool is_cancellable() const override { return has_timeout_or_ticket(); }

  Connection& connection_;
};

protocol::MessageOutline outline_of(const detail::SendDescriptor& send) {
  return {.id = send.id, .pieces = send.pieces.views(), .header = send.options.header};
}

bool try_send_inline(protocol::Sender& sender, const detail::SendDescriptor& send) {
  const auto pieces = send.pieces.views();
  // With the first call's constant arguments, the compiler drops what a plain message never needs.
  if (pieces.size() == 1 && send.options.header.empty()) [[likely]]
    return sender.try_send({.id = send.id, .pieces = {pieces.data(), 1}}, send.options.protocol);
  return sender.try_send(outline_of(send), send.options.protocol);
}

[[gnu::noinline]] void queue_send(detail::SendDescriptor& send, bool is_in_burst,
                                  Request& request) {
  Connection& connection = connection_of(*send.target);
  const auto new_batch = [&] { return new SendBatch{connection.engine()}; };
  if (!SendBatch::try_add(connection, outline_of(send), send.options, is_in_burst, request,
                          new_batch))
    (new PendingSend{send, request})->start(send.id);
}

}  // namespace
}  // namespace halyard::messaging

namespace halyard::detail {

void submit(SendDescriptor& descriptor, Request& request) {
  Scheduler& scheduler = descriptor.target->engine;
  messaging::Connection& connection = messaging::connection_of(*descriptor.target);
  const bool is_in_burst = connection.bursts().note_send(scheduler, request);
  if (!is_in_burst && messaging::try_send_inline(connection.channel().sender(), descriptor))
      [[likely]]
    return scheduler.complete(request);
  messaging::queue_send(descriptor, is_in_burst, request);
}

void submit(CallDescriptor& descriptor, Request& request) {
  auto* call = new messaging::PendingSend{descriptor, request};
  call->role = protocol::kCall;
  call->start(descriptor.id);
}

void submit(ReplyDescriptor& descriptor, Request& request) {
  protocol::Channel& channel = messaging::connection_of(*descriptor.target).use();
  channel.start_reply(*descriptor.call, *new messaging::PendingSend{descriptor, request});
}

void submit_held(SendDescriptor& descriptor, Request& request) {
  (new messaging::PendingSend{descriptor, request})->start(descriptor.id);
}

void submit_held(CallDescriptor& descriptor, Request& request) { submit(descriptor, request); }

void submit_held(ReplyDescriptor& descriptor, Request& request) { submit(descriptor, request); }

std::string describe(const SendDescriptor& descriptor) {
  return concat("send of id ", descriptor.id, " to ", messaging::peer_of(*descriptor.target));
}

std::string describe(const CallDescriptor& descriptor) {
  return concat("call of id ", descriptor.id, " to ", messaging::peer_of(*descriptor.target));
}

std::string describe(const ReplyDescriptor& descriptor) {
  return "reply to " + messaging::peer_of(*descriptor.target);
}

HALYARD_INSTANTIATE(SendDescriptor);
HALYARD_INSTANTIATE(CallDescriptor);
HALYARD_INSTANTIATE(ReplyDescriptor);

}  // namespace halyard::detail
