// The requests of communicators and windows, and their queries.

#include "messaging/requests.hpp"

#include <utility>

#include "collective/arguments.hpp"
#include "collective/group.hpp"
#include "collective/on_device/device_buffers.hpp"
#include "collective/operations.hpp"
#include "core/text.hpp"
#include "memory/measure.hpp"

namespace halyard {
namespace collective {
namespace {

class OneCall final : public PendingCollective {
 public:
  OneCall(Sequencer& sequencer, detail::CollectiveRequest& request, detail::Completion& completion,
          const Call& its_call, const Signature& its_signature)
      : PendingCollective{sequencer, completion, request.options.timeout, its_call, its_signature},
        reduction_{std::move(request.reduction)},
        input_parts_{std::move(request.input_parts)},
        output_parts_{std::move(request.output_parts)} {
    const ConstView input = request.input.view();
    const ConstView output = request.output.view();
    if (!is_on_device(input) && !is_on_device(output)) [[likely]]
      return;
    device_ = std::make_unique<DeviceBuffers>(input, output);
    call().device = device_.get();
  }

 private:
  bool on_call_done() override {
    complete({});
    return false;
  }

  // What the call points to.
  Reduction reduction_;
  Parts input_parts_;
  Parts output_parts_;
  std::unique_ptr<DeviceBuffers> device_;
};

const Roster& roster_behind(const std::shared_ptr<detail::Object>& state) {
  return messaging::state_of<CommunicatorState>(state).group->roster();
}

}  // namespace

void begin(detail::CollectiveRequest& request, detail::Completion& completion, bool is_awaited) {
  // Ranks that meet by messages need this for what they wrote into a window.
  if (request.what == detail::Collective::fence)
    std::atomic_thread_fence(std::memory_order_seq_cst);
  Group& group = group_of(*request.target);
  Sequencer& sequencer = group.collectives();
  Call call{.rank = group.roster().rank(), .size = group.roster().size()};
  const Signature signature = read_arguments(request, call);
  if (is_awaited && !request.options.timeout.limited() && !is_on_device(request.input.view()) &&
      !is_on_device(request.output.view()) && sequencer.try_at_once(call, signature)) {
    return request.target->engine.complete(completion);
  }
  sequencer.add_after_attempt(
      [&] { return new OneCall{sequencer, request, completion, call, signature}; });
}

}  // namespace collective

namespace detail {

// NOLINTBEGIN(misc-use-anonymous-namespace): argument-dependent look-up does not enter one
template <class Request>
static void begin_request(Request& request, Completion& completion,
                          [[maybe_unused]] std::string* explanation) {
  try {
    if constexpr (std::same_as<Request, CollectiveRequest>) {
      collective::begin(request, completion, explanation != nullptr);
    } else {
      collective::begin(request, completion);
    }
  } catch (const system_error& error) {
    collective::conclude(request.target->engine, completion, explained(error));
  }
}

static std::string describe_source(int rank, int tag) {
  return concat(tag == any_tag ? "any tag" : concat("tag ", tag), " from ",
                rank == any_source ? "any rank" : concat("rank ", rank));
}

static std::string describe(const JoinRequest& /*request*/) { return "join"; }
static std::string describe(const CollectiveRequest& request) {
  return collective::name_of(request.what);
}
static std::string describe(const SplitRequest& request) {
  return collective::name_of(request.what);
}
static std::string describe(const RankEndpointRequest& request) {
  return concat("connect to rank ", request.rank);
}
static std::string describe(const TaggedSendRequest& request) {
  return concat("send of tag ", request.tag, " to rank ", request.rank);
}
static std::string describe(const TaggedReceiveRequest& request) {
  return (request.only_probes ? "probe for " : "receive of ") +
         describe_source(request.rank, request.tag);
}
static std::string describe(const SendReceiveRequest& request) {
  return concat("sendrecv to rank ", request.destination, " and of ",
                describe_source(request.source, request.receive_tag));
}
static std::string describe(const AllocateRequest& /*request*/) { return "allocate"; }
static std::string describe(const LockRequest& /*request*/) { return "lock"; }
// NOLINTEND(misc-use-anonymous-namespace)

HALYARD_INSTANTIATE(JoinRequest);
HALYARD_INSTANTIATE(CollectiveRequest);
HALYARD_INSTANTIATE(SplitRequest);
HALYARD_INSTANTIATE(RankEndpointRequest);
HALYARD_INSTANTIATE(TaggedSendRequest);
HALYARD_INSTANTIATE(TaggedReceiveRequest);
HALYARD_INSTANTIATE(SendReceiveRequest);
HALYARD_INSTANTIATE(AllocateRequest);
HALYARD_INSTANTIATE(LockRequest);

Object* JoinRequest::target_of(const Worker& worker) { return Access::state_of(worker); }

}  // namespace detail

Communicator join(Worker& worker, const Options& options) {
  return detail::run(detail::JoinRequest{detail::Access::state_of(worker), options}, nullptr);
}

Communicator join(Worker& worker, const Options& options, error_code& error) {
  return detail::run(detail::JoinRequest{detail::Access::state_of(worker), options}, &error);
}

Communicator join(Worker& worker, error_code& error) { return join(worker, {}, error); }

int Communicator::rank() const { return collective::roster_behind(state_).rank(); }
int Communicator::size() const { return collective::roster_behind(state_).size(); }
int Communicator::local_rank() const { return collective::roster_behind(state_).local_rank(); }
int Communicator::local_size() const { return collective::roster_behind(state_).local_size(); }

Failure Communicator::failure() const {
  const auto& state = messaging::state_of<collective::CommunicatorState>(state_);
  const messaging::Engine::Visit visit{state.engine};
  return state.group->collectives().failure();
}

Communicator::executor_type Communicator::get_executor() const {
  return messaging::state_of<detail::Object>(state_).executor;
}

}  // namespace halyard
