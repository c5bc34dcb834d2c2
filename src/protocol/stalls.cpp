// The part of the receiver that turns away from a peer whose payload stands still.
//
// A receive from any peer lets go of such a payload, and leaves it in its keeper. Each stalled peer
// can leave one, so beyond the worker's budget a pull is tentative: the send stays pending until
// the receiver has it all, and the receiver may drop what came and rewind it.
#include <algorithm>
#include <utility>

#include "protocol/receiver.hpp"

namespace halyard::protocol {
namespace {

// Each rewind doubles how long the payload may stall before the next, so a slow sender finishes.
bool has_patience(Envelope& envelope) {
  if (++envelope.stalls >> envelope.rewinds == 0) return true;
  envelope.stalls = 0;
  if (envelope.rewinds < 15) ++envelope.rewinds;
  return false;
}

}  // namespace

void Receiver::on_stall() {
  std::vector<ReceiveOperation*> receives;
  std::vector<Envelope*> pulled = announced_in(Payload::pulled);
  std::ranges::reverse(pulled);
  // Oldest first, and no patience once one is let go, so that no message overtakes another.
  for (Envelope* envelope : pulled) {
    if (envelope->keeper == nullptr ||
        (envelope->is_tentative && receives.empty() && has_patience(*envelope)))
      continue;
    if (end_tentative(*envelope)) rewind(*envelope);
    const ReceiveOperation* const waiter = envelope->keeper->waiter;
    if (waiter == nullptr || !waiter->is_from_any_peer()) continue;
    receives.push_back(take_waiter(*envelope));
    matcher_.put_back(*envelope);
  }
  std::ranges::reverse(receives);  // Each goes to the head of its queue.
  for (ReceiveOperation* receive : receives)
    receive->cancelled ? receive->finish(*receive->cancelled) : matcher_.restart(*receive);
}

bool Receiver::end_tentative(Envelope& envelope) {
  if (!std::exchange(envelope.is_tentative, false)) return false;
  --tentative_pulls_;
  return true;
}

// The empty keeper stays until the sender answers, so that the message is hidden meanwhile.
void Receiver::rewind(Envelope& envelope) {
  Keeper& keeper = *envelope.keeper;
  keeper.staging.reset();
  keeper.memory = {};
  window_.free_outside(envelope.size);
  envelope.target = nullptr;
  envelope.is_rewinding = true;
  outbox_.post(FrameKind::rewind, envelope.serial);
}

bool Receiver::on_rewound(std::uint64_t serial) {
  Envelope* const envelope = announced_.get(serial);
  if (envelope == nullptr || !std::exchange(envelope->is_rewinding, false)) return false;
  ReceiveOperation* const receive = take_waiter(*envelope);
  const MessageId id = envelope->id;
  envelope->keeper.reset();
  envelope->payload = Payload::announced;
  envelope->arrived = 0;
  envelope->has_written = false;
  if (receive != nullptr) {
    pull(*envelope, *receive);
  } else if (stopped_) {
    refuse_payload(*envelope);
    lose(*envelope, Payload::cut_off);
  } else if (!in_list<ByPeer>(*envelope) && !envelope->held) {
    discard(*envelope);
  }
  matcher_.reveal(queues_, id);
  return true;
}

}  // namespace halyard::protocol
