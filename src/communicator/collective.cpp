// A collective that moves or reduces the user's data.

#include <utility>

#include "collective/arguments.hpp"
#include "communicator/state.hpp"
#include "messaging/adapters.hpp"

namespace halyard::communicator {
namespace {

using detail::Collective;
using detail::CollectiveDescriptor;

bool uses_device(const CollectiveDescriptor& descriptor) {
  return is_on_device(descriptor.input.view()) || is_on_device(descriptor.output.view());
}

class PendingCall final : public collective::PendingCollective {
 public:
  PendingCall(collective::Sequencer& sequencer, CollectiveDescriptor& descriptor, Request& request,
              const collective::Call& its_call, const collective::Signature& its_signature)
      : PendingCollective{sequencer, request, descriptor.options.timeout, its_call, its_signature},
        reduction_{std::move(descriptor.reduction)},
        lists_{std::move(descriptor.lists)} {
    if (descriptor.options.queue) hold();
    if (!uses_device(descriptor)) [[likely]]
      return;
    device_ = std::make_unique<collective::DeviceBuffers>(descriptor.input.view(),
                                                          descriptor.output.view());
    call().device = device_.get();
  }

 private:
  bool on_call_done() override {
    complete({});
    return false;
  }

  // These own what the `Call` points to.
  Reduction reduction_;
  std::shared_ptr<const detail::RankLists> lists_;
  std::unique_ptr<collective::DeviceBuffers> device_;
};

using Reader = collective::Signature (*)(const CollectiveDescriptor&, collective::Call&);

template <Collective what>
[[gnu::flatten]] collective::Signature read_call_of(const CollectiveDescriptor& descriptor,
                                                    collective::Call& call) {
  return collective::ArgumentReader{what, descriptor, call}.read();
}

collective::Signature read_any_call(const CollectiveDescriptor& descriptor,
                                    collective::Call& call) {
  return collective::ArgumentReader{descriptor.what, descriptor, call}.read();
}

// Reads the arguments again, so that the inline attempt can keep its `Call` in registers.
[[gnu::noinline]] void queue_call(CollectiveDescriptor& descriptor, Request& request, Reader read) {
  CommunicatorState& communicator = communicator_of(*descriptor.target);
  collective::Sequencer& sequencer = communicator.collectives();
  collective::Call call{.rank = communicator.group().rank(), .size = communicator.group().size()};
  const collective::Signature signature = read(descriptor, call);
  sequencer.add_after_attempt(
      [&] { return new PendingCall{sequencer, descriptor, request, call, signature}; });
}

void submit_call(Collective what, CollectiveDescriptor& descriptor, Request& request, Reader read) {
  CommunicatorState& communicator = communicator_of(*descriptor.target);
  collective::Call call{.rank = communicator.group().rank(), .size = communicator.group().size()};
  const bool is_on_host = !uses_device(descriptor);
  const collective::Signature signature = collective::ArgumentReader{what, descriptor, call}.read();
  const bool waits = request.waiter == Request::Waiter::thread;
  if (is_on_host && communicator.collectives().try_inline(call, signature, waits)) [[likely]]
    return descriptor.target->engine.complete(request);
  queue_call(descriptor, request, read);
}

// Instantiated for each common collective, so that the compiler drops the others' branches.
template <Collective what>
[[gnu::flatten, gnu::noinline]] void submit_call_of(CollectiveDescriptor& descriptor,
                                                    Request& request) {
  submit_call(what, descriptor, request, read_call_of<what>);
}

[[gnu::flatten, gnu::noinline]] void submit_other_call(CollectiveDescriptor& descriptor,
                                                       Request& request) {
  // Ranks that synchronise by messages need this fence to publish their writes to a window.
  if (descriptor.what == Collective::fence) std::atomic_thread_fence(std::memory_order_seq_cst);
  submit_call(descriptor.what, descriptor, request, read_any_call);
}

}  // namespace
}  // namespace halyard::communicator

namespace halyard::detail {

void submit(CollectiveDescriptor& descriptor, Request& request) {
  using communicator::submit_call_of;
  using enum Collective;
  switch (descriptor.what) {
    case barrier:
      return submit_call_of<barrier>(descriptor, request);
    case broadcast:
      return submit_call_of<broadcast>(descriptor, request);
    case reduce:
      return submit_call_of<reduce>(descriptor, request);
    case allreduce:
      return submit_call_of<allreduce>(descriptor, request);
    case allgather:
      return submit_call_of<allgather>(descriptor, request);
    case alltoall:
      return submit_call_of<alltoall>(descriptor, request);
    case reduce_scatter:
      return submit_call_of<reduce_scatter>(descriptor, request);
    default:
      return communicator::submit_other_call(descriptor, request);
  }
}

void submit_held(CollectiveDescriptor& descriptor, Request& request) {
  communicator::queue_call(descriptor, request, communicator::read_any_call);
}

void abandon_collectives(Object& communicator, const error_code& cause) {
  auto handle = static_cast<messaging::Handle&>(communicator).shared_from_this();
  communicator.engine.run_in_any_order([handle, cause] {
    communicator::communicator_of(*handle).collectives().fail_for_own("a collective", cause);
  });
}

std::string describe(const CollectiveDescriptor& descriptor) {
  return collective::name_of(descriptor.what);
}

HALYARD_INSTANTIATE_POLLED(CollectiveDescriptor);

}  // namespace halyard::detail
