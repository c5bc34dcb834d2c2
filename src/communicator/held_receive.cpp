// A tagged receive in a queue's order.

#include "messaging/held_receive.hpp"

#include "communicator/tagged.hpp"
#include "messaging/adapters.hpp"

namespace halyard::communicator {
namespace {

class HeldTaggedReceive final : public messaging::HeldReceive {
 public:
  HeldTaggedReceive(const detail::TaggedReceiveDescriptor& receive, Request& request)
      : HeldReceive{receive.target->engine, request, receive.options.timeout, receive.data},
        communicator_{static_cast<CommunicatorHandle&>(*receive.target).communicator} {
    detail::TaggedReceiveDescriptor take{.target = receive.target,
                                         .data = {},
                                         .rank = receive.rank,
                                         .tag = receive.tag,
                                         .only_probes = true,
                                         .taken = &message_};
    detail::submit_or_refuse(take, begin_step(take_));
  }

 private:
  [[nodiscard]] Inquirer* inquirer() const override { return &communicator_->resources()->inquiry; }
  Message& message() override { return message_; }
  error_code describe_end(const error_code& error) override {
    result<Status>() = take_.result;
    return error && message_ ? communicator_->explain(error, take_.result.source) : error;
  }

  std::shared_ptr<CommunicatorState> communicator_;
  Message message_;
  Part<Status> take_;
};

}  // namespace
}  // namespace halyard::communicator

void halyard::detail::submit_held(TaggedReceiveDescriptor& descriptor, Request& request) {
  if (descriptor.only_probes) refuse_queue();
  if (descriptor.rank == null_rank) return communicator::receive_from_nobody(descriptor, request);
  communicator::require_valid(descriptor.data);
  new communicator::HeldTaggedReceive{descriptor, request};
}
