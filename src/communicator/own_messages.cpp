#include "communicator/own_messages.hpp"

#include "communicator/state.hpp"
#include "messaging/engine.hpp"

namespace halyard::communicator {
namespace {

/// A number that changes whenever a message or a part of a payload moves.
std::uint64_t progress_of(protocol::Channel& channel) {
  const protocol::Sender& sender = channel.sender();
  const protocol::Receiver& receiver = channel.receiver();
  return sender.next_serial() + sender.payload_frames() + sender.counters().bytes_sent +
         receiver.payload_frames() + receiver.counters().bytes_received;
}

// The channel does not count a receiver's requests for payloads. So while it awaits a payload, any
// frame that the worker has sent may be such a request.
std::uint64_t activity_of(protocol::Channel& channel, const Loop& loop) {
  return progress_of(channel) + (channel.receiver().pulling() ? loop.sends() : 0);
}

}  // namespace

bool OwnMessages::catch_up(detail::Object& target) {
  // Bounded, so that a test stays brief beside a huge message, or other threads' traffic.
  constexpr int most_round_trips = 16;
  Scheduler& scheduler = target.engine;
  const Scheduler::Guard guard{scheduler};
  job::Job& job = communicator_of(target).job();
  Connection* const own = job.connections().connection_to(job.rank());
  if (own == nullptr || activity_of(own->channel(), scheduler.loop()) == activity_seen_)
    return false;
  const auto kept = own->shared_from_this();
  protocol::Channel& channel = own->channel();
  // A frame's answer may follow the ping's, so one round trip with no progress proves nothing.
  for (int trips = 0, quiet = 0; trips < most_round_trips && quiet < 2; ++trips) {
    const std::uint64_t progress = progress_of(channel);
    const std::uint64_t acks = channel.acks();
    own->use().ping();
    scheduler.wait_until([&] { return channel.acks() != acks || channel.ended(); }, guard);
    quiet = progress_of(channel) == progress ? quiet + 1 : 0;
  }
  activity_seen_ = activity_of(channel, scheduler.loop());
  return true;
}

}  // namespace halyard::communicator
