#include "messaging/claims.hpp"

#include "core/explained.hpp"
#include "messaging/handles.hpp"

namespace halyard::messaging {
namespace {

using protocol::Envelope;

void put_back(std::shared_ptr<detail::Object> endpoint, Envelope& envelope, Buffer payload) {
  Engine& engine = endpoint->engine;
  engine.run([endpoint = std::move(endpoint), &envelope, payload = std::move(payload)]() mutable {
    envelope.receiver.put_back(envelope, std::move(payload));
  });
}

// Runs without the worker lock, which is safe because nothing else changes a held, whole envelope.
bool give_data_back(detail::Claim& claim, void* /*result*/) {
  auto& envelope = *static_cast<Envelope*>(claim.item);
  Buffer payload;
  if (envelope.stored_size != envelope.size && envelope.keeper == nullptr && attempt([&] {
        payload = envelope.receiver.io().copy_of_start(claim.pieces.views(), envelope.size,
                                                       envelope.size);
      })) {
    return false;
  }
  claim.release = nullptr;
  put_back(std::static_pointer_cast<detail::Object>(claim.owner), envelope, std::move(payload));
  return true;
}

}  // namespace

void claim_data(detail::Claim& claim, protocol::ReceiveOperation& receive) {
  const Endpoint endpoint = detail::HandleAccess::endpoint_for(connection_of(*receive.envelope));
  claim.owner = detail::HandleAccess::share_of(endpoint);
  claim.item = receive.envelope;
  claim.pieces = std::move(receive.pieces);
  claim.give_back = give_data_back;
  claim.release = [](detail::Claim& settled) {
    static_cast<detail::Object*>(settled.owner.get())
        ->engine.run([owner = settled.owner, envelope = static_cast<Envelope*>(settled.item)] {
          protocol::Receiver::release(*envelope);
        });
  };
}

void claim_message(detail::Claim& claim) {
  claim.give_back = [](detail::Claim& /*claim*/, void* result) {
    auto [endpoint, envelope] = detail::HandleAccess::let_go(*static_cast<Message*>(result));
    put_back(std::move(endpoint), *envelope, {});
    return true;
  };
}

}  // namespace halyard::messaging
