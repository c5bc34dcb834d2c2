// What the trace says about a communicator's operations.
#include "communicator/tracing.hpp"

#include "communicator/tagged.hpp"
#include "messaging/tracing.hpp"

namespace halyard::communicator {

void outline_message(const CommunicatorState& communicator, trace::Event::Role role, int rank,
                     int tag, trace::Event& event) {
  job::Job& job = communicator.job();
  event.communicator = communicator.id();
  event.tag = tag;
  if (!is_rank(communicator.group(), rank)) return;
  event.role = role;
  event.peer = communicator.group()[rank].job_rank;
  const bool sends = role == trace::Event::Role::send;
  const auto from = static_cast<std::uint64_t>(sends ? job.rank() : event.peer);
  const auto to = static_cast<std::uint64_t>(sends ? event.peer : job.rank());
  event.stream = trace::combine(job.id() + event.communicator, (from << 32U) | to);
  if (const Connection* connection = job.connections().connection_to(event.peer))
    event.link = connection->transport();
}

}  // namespace halyard::communicator

namespace halyard::detail {

void outline(const TaggedSendDescriptor& descriptor, trace::Event& event) {
  event.name = "send";
  event.bytes = descriptor.data.size();
  communicator::outline_message(communicator::communicator_of(*descriptor.target),
                                trace::Event::Role::send, descriptor.rank, descriptor.tag, event);
}

void outline(const TaggedReceiveDescriptor& descriptor, trace::Event& event) {
  const communicator::CommunicatorState& state = communicator::communicator_of(*descriptor.target);
  event.name = descriptor.only_probes ? "probe" : "receive";
  event.communicator = state.id();
  event.tag = descriptor.tag;
  if (communicator::is_rank(state.group(), descriptor.rank))
    event.peer = state.group()[descriptor.rank].job_rank;
}

void outline(const CollectiveDescriptor& descriptor, trace::Event& event) {
  communicator::CommunicatorState& state = communicator::communicator_of(*descriptor.target);
  event.name = collective::name_of(descriptor.what);
  event.role = trace::Event::Role::collective;
  event.communicator = state.id();
  event.bytes = std::max(descriptor.input.view().size(), descriptor.output.view().size());
  event.number = state.collectives().next_number();
}

}  // namespace halyard::detail
