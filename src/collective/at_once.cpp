#include "collective/at_once.hpp"

#include "collective/arguments.hpp"
#include "collective/exchange.hpp"

namespace halyard::collective {
namespace {

using detail::Collective;

class SmallCall final : public PendingCollective {
 public:
  SmallCall(Sequencer& sequencer, detail::Completion& completion, const Call& its_call,
            const Signature& its_signature)
      : PendingCollective{sequencer, completion, {}, its_call, its_signature} {}

 private:
  bool on_call_done() override {
    complete({});
    return false;
  }
};

constexpr Pattern pattern_of(Collective what) {
  switch (what) {
    case Collective::broadcast:
      return Pattern::broadcast;
    case Collective::allreduce:
      return Pattern::allreduce;
    case Collective::allgather:
      return Pattern::allgather;
    case Collective::alltoall:
      return Pattern::alltoall;
    case Collective::reduce:
      return Pattern::reduce;
    case Collective::reduce_scatter:
      return Pattern::reduce_scatter;
    default:
      return Pattern::barrier;
  }
}

Call call_of(Collective what, const Roster& roster, const SmallCollective& small) {
  const Pattern pattern = pattern_of(what);
  const Layout parts =
      Layout::even(small.bytes, small.bytes * static_cast<std::size_t>(roster.size()));
  const bool scatters = pattern == Pattern::alltoall || pattern == Pattern::reduce_scatter;
  const bool gathers = pattern == Pattern::alltoall || pattern == Pattern::allgather;
  return {.pattern = pattern,
          .rank = roster.rank(),
          .size = roster.size(),
          .root = small.root,
          .input = static_cast<const std::byte*>(small.input),
          .output = static_cast<std::byte*>(small.output),
          .bytes = small.bytes,
          .inputs = scatters ? parts : Layout{},
          .outputs = gathers ? parts : Layout{},
          .reducer = pattern >= Pattern::reduce ? Reducer{small.op, small.type} : Reducer{}};
}

// It makes the call anew, so that the first one can stay in registers.
[[gnu::noinline]] void start_small(Collective what, Group& group, const SmallCollective& small,
                                   detail::Completion& completion) {
  const Call call = call_of(what, group.roster(), small);
  Sequencer& sequencer = group.collectives();
  sequencer.add_after_attempt(
      [&] { return new SmallCall{sequencer, completion, call, signature_of(what, call)}; });
}

}  // namespace

template <bool blocks>
[[gnu::flatten]] bool try_send_at_once(detail::Object& target, ConstView data, int rank, int tag) {
  const messaging::Engine::Visit visit{target.engine};
  if (!try_send(group_of(target), {data.data(), data.size()}, rank, tag)) return false;
  if constexpr (blocks) target.engine.note_blocking_call(visit);
  return true;
}

template bool try_send_at_once<false>(detail::Object&, ConstView, int, int);
template bool try_send_at_once<true>(detail::Object&, ConstView, int, int);

// Flattened, so that the compiler drops all that this one collective does not need.
template <Collective what>
[[gnu::flatten]] void run_small(detail::Object& target, const SmallCollective& small,
                                detail::Completion& completion) {
  const messaging::Engine::Visit visit{target.engine};
  target.engine.note_blocking_call(visit);
  Group& group = group_of(target);
  const Call call = call_of(what, group.roster(), small);
  if (group.collectives().try_at_once(call, signature_of(what, call))) [[likely]]
    return;
  start_small(what, group, small, completion);
  target.engine.wait_for(completion, visit);
}

#define HALYARD_INSTANTIATE_SMALL(what)                                              \
  template void run_small<Collective::what>(detail::Object&, const SmallCollective&, \
                                            detail::Completion&)
HALYARD_INSTANTIATE_SMALL(barrier);
HALYARD_INSTANTIATE_SMALL(broadcast);
HALYARD_INSTANTIATE_SMALL(reduce);
HALYARD_INSTANTIATE_SMALL(allreduce);
HALYARD_INSTANTIATE_SMALL(allgather);
HALYARD_INSTANTIATE_SMALL(alltoall);
HALYARD_INSTANTIATE_SMALL(reduce_scatter);

}  // namespace halyard::collective
