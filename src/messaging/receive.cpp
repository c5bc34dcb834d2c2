// Receives from one peer or from any, and fetches.

#include <utility>

#include "core/asio_errors.hpp"
#include "core/text.hpp"
#include "messaging/adapters.hpp"
#include "messaging/cancellation.hpp"
#include "messaging/claims.hpp"

namespace halyard::messaging {
namespace {

class PendingReceive final : public protocol::ReceiveOperation, public PayloadOperation {
 public:
  template <class Descriptor>
  static PendingReceive& make(const Descriptor& descriptor, Request& request, Goal wanted,
                              MutablePieces&& list) {
    Scheduler& scheduler = descriptor.target->engine;
    auto* receive =
        static_cast<PendingReceive*>(take_spare(scheduler, Scheduler::Spares::kReceives));
    if (receive == nullptr) receive = make_new(scheduler);
    receive->reset(wanted, std::move(list));
    receive->info = nullptr;
    receive->begin(request, descriptor.options.timeout);
    return *receive;
  }

  template <class Descriptor>
  void start(const Descriptor& descriptor) {
    Engine& engine = descriptor.target->engine;
    id = descriptor.id;
    if (goal == Goal::data) {
      info = &result<MessageInfo>();
      holds = request().claim != nullptr;
    }
    if (descriptor.from == detail::From::this_endpoint) {
      source = &connection_of(*descriptor.target).channel().receiver();
    } else if (engine.is_shut_down()) {
      return complete(Error::worker_closed);
    }
    engine.matcher().start(*this);
  }

  void finish(const error_code& error) override {
    if (goal == Goal::envelope && !error) detail::HandleAccess::hold(result<Message>(), *envelope);
    if (detail::Claim* claim = request().claim; claim != nullptr && !error) [[unlikely]]
      holds ? claim_data(*claim, *this) : claim_message(*claim);
    error || !is_reusable() ? complete(error)
                            : succeed_and_become_spare(Scheduler::Spares::kReceives);
  }

 private:
  explicit PendingReceive(Scheduler& scheduler)
      : ReceiveOperation{{}, {}}, PayloadOperation{scheduler} {}
  [[gnu::noinline]] static PendingReceive* make_new(Scheduler& scheduler) {
    return new PendingReceive{scheduler};
  }

  void outline_end(trace::Event& event) override {
    take_route(*this, event);
    if (goal == Goal::fetch) return;
    const MessageInfo* const found = goal == Goal::data ? info : envelope_info();
    const auto& connections = static_cast<Engine&>(scheduler()).connections();
    const auto from = found == nullptr ? connections.end() : connections.find(found->sender());
    if (from == connections.end()) return;
    outline_message(*from->second, trace::Event::Role::receive, event);
    event.tag = id;
    event.bytes = found->size();
  }

  // A call is not among its sender's sends.
  [[nodiscard]] const MessageInfo* envelope_info() const {
    return envelope == nullptr || envelope->is_call ? nullptr : &envelope->info;
  }

  Connection* try_cancel(const error_code& reason, Rest rest) override {
    return cancel_receive(*this, reason, rest);
  }
  [[nodiscard]] Direction direction() const override { return Direction::receiving; }
  [[nodiscard]] bool is_cancellable() const override { return has_timeout_or_ticket(); }
};

template <class Descriptor>
std::string describe_receive(const Descriptor& receive) {
  const bool is_from_any = receive.from == detail::From::any_endpoint;
  return concat("receive of id ", receive.id, " from ",
                is_from_any ? "any peer" : peer_of(*receive.target));
}

}  // namespace
}  // namespace halyard::messaging

namespace halyard::detail {

void submit(ReceiveDataDescriptor& descriptor, Request& request) {
  using messaging::PendingReceive;
  PendingReceive::make(descriptor, request, PendingReceive::Goal::data,
                       std::move(descriptor.pieces))
      .start(descriptor);
}

void submit(ReceiveDescriptor& descriptor, Request& request) {
  using messaging::PendingReceive;
  descriptor.target->engine.matcher().note_received(descriptor.id);
  PendingReceive::make(descriptor, request, PendingReceive::Goal::envelope, {}).start(descriptor);
}

void submit(FetchDescriptor& descriptor, Request& request) {
  using messaging::PendingReceive;
  using Payload = protocol::Envelope::Payload;
  // A call's timeout also covers its reply, unless that is already here.
  if (const protocol::Envelope& reply = *descriptor.message;
      reply.call != nullptr && !reply.is_call) {
    const bool is_missing =
        reply.payload == Payload::announced || reply.payload == Payload::withdrawn;
    if (is_missing && reply.call->has_expired())
      return descriptor.target->engine.complete(request, timed_out());
    if (reply.payload != Payload::stored)
      descriptor.options.timeout =
          messaging::limited_by(reply.call->deadline, descriptor.options.timeout);
  }
  auto& fetch = PendingReceive::make(descriptor, request, PendingReceive::Goal::fetch,
                                     std::move(descriptor.pieces));
  descriptor.message->receiver.fetch(*descriptor.message, fetch);
}

std::string describe(const ReceiveDataDescriptor& descriptor) {
  return messaging::describe_receive(descriptor);
}

std::string describe(const ReceiveDescriptor& descriptor) {
  return messaging::describe_receive(descriptor);
}

std::string describe(const FetchDescriptor& descriptor) {
  return "fetch from " + messaging::peer_of(*descriptor.target);
}

HALYARD_INSTANTIATE(ReceiveDataDescriptor);
HALYARD_INSTANTIATE(ReceiveDescriptor);
HALYARD_INSTANTIATE_POLLED(FetchDescriptor);

}  // namespace halyard::detail
