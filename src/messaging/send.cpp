// An endpoint's sends.

#include <utility>

#include "core/text.hpp"
#include "messaging/adapters.hpp"
#include "messaging/pending_send.hpp"
#include "messaging/send_batch.hpp"

namespace halyard::messaging {
namespace {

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

void submit_held(SendDescriptor& descriptor, Request& request) {
  (new messaging::PendingSend{descriptor, request})->start(descriptor.id);
}

std::string describe(const SendDescriptor& descriptor) {
  return concat("send of id ", descriptor.id, " to ", messaging::peer_of(*descriptor.target));
}

HALYARD_INSTANTIATE(SendDescriptor);

}  // namespace halyard::detail
