// A tagged receive, or a probe.

#include <halyard/memory/buffer.hpp>

#include "communicator/tagged.hpp"
#include "communicator/tracing.hpp"
#include "messaging/adapters.hpp"
#include "messaging/claims.hpp"

namespace halyard::communicator {
namespace {

class PendingTaggedReceive final : public job::RankReceive,
                                   public messaging::PayloadOperation,
                                   public PointToPoint {
 public:
  static PendingTaggedReceive& make(CommunicatorState& communicator,
                                    const detail::TaggedReceiveDescriptor& descriptor,
                                    Request& request) {
    Scheduler& scheduler = descriptor.target->engine;
    auto* spare = static_cast<PendingTaggedReceive*>(
        take_spare(scheduler, Scheduler::Spares::kTaggedReceives));
    PendingTaggedReceive& receive = spare != nullptr ? *spare : make_new(scheduler, communicator);
    const MutableView data = descriptor.data;
    receive.reset(Goal::data, data);
    receive.wanted_source = static_cast<std::uint32_t>(descriptor.rank);
    receive.id = static_cast<MessageId>(descriptor.tag);
    receive.capacity = data.size();

    receive.communicator_ = &communicator;

    receive.truncates_ = descriptor.truncates;
    receive.is_interruptible_ = false;
    receive.own_sends_ = descriptor.own_sends;
    if (data.kind() >= MemoryKind::device || request.claim != nullptr || descriptor.only_probes)
        [[unlikely]]
      receive.set_up_unusual(descriptor, request);
    receive.begin(request, descriptor.options.timeout);
    communicator.add(receive);
    return receive;
  }

 private:
  /// State that few receives need, allocated on demand.
  struct Extras {
    error_code obstacle;
    /// The end of a message that does not fit.
    Buffer excess;
  };

  struct DeleteExtras {
    [[gnu::noinline]] void operator()(Extras* extras) const { delete extras; }
  };

  PendingTaggedReceive(Scheduler& scheduler, protocol::Mailbox& where)
      : RankReceive{where, {}, {}, 0, 0}, PayloadOperation{scheduler} {}

  [[gnu::noinline]] static PendingTaggedReceive& make_new(Scheduler& scheduler,
                                                          const CommunicatorState& communicator) {
    return *new PendingTaggedReceive{scheduler, communicator.tagged()};
  }

  void set_up_unusual(const detail::TaggedReceiveDescriptor& descriptor, const Request& request) {
    is_usual_ = false;
    on_device = is_on_device(descriptor.data);
    holds = request.claim != nullptr && !descriptor.only_probes;
    taken_ = descriptor.taken;
    if (descriptor.only_probes) goal = taken_ == nullptr ? Goal::peek : Goal::envelope;
  }

  [[nodiscard]] Status status() const {
    return {static_cast<int>(found_source), static_cast<int>(found.id()), found.size()};
  }

  [[gnu::flatten]] void finish(const error_code& error) override {
    if (error || !is_usual_) [[unlikely]]
      return finish_unusually(error);
    result<Status>() = status();
    leave_list<PointToPoint>(*this);
    succeed_and_become_spare(Scheduler::Spares::kTaggedReceives);
  }

  [[gnu::noinline]] void finish_unusually(const error_code& error) {
    if (!error && taken_ != nullptr) {
      found = envelope->info;
      detail::HandleAccess::hold(*taken_, *envelope);
    }
    if (!error && holds) messaging::claim_data(*request().claim, *this);
    if (!error || error == Error::buffer_too_small) result<Status>() = status();
    if (!error) return complete({});
    if (extras_ != nullptr && extras_->obstacle) return complete(extras_->obstacle);
    complete(communicator_->explain(error, status().source));
  }

  Extras& extras() {
    is_usual_ = false;
    if (extras_ == nullptr) extras_.reset(new Extras);
    return *extras_;
  }

  [[gnu::noinline]] bool make_room(std::uint64_t size) override {
    const MutableView data = pieces.views().front();
    if (!truncates_ || attempt([&] { extras().excess = {MemoryKind::host, size - data.size()}; }))
      return false;
    pieces = MutablePieces{data, extras_->excess};
    capacity = size;
    return true;
  }

  [[nodiscard]] int wanted_rank() const { return static_cast<int>(wanted_source); }

  [[nodiscard]] int awaited_rank() const {
    if (is_matched()) return kNoRank;
    const int wanted = wanted_rank();
    if (wanted != any_source || own_sends_ == detail::OwnSends::no) return wanted;
    job::Job& job = communicator_->job();
    return own_sends_ == detail::OwnSends::yes || job.connections().is_in_touch(job.rank())
               ? kAnySourceOrSelf
               : wanted;
  }

  [[nodiscard]] int needed_rank() const override {
    const int rank = awaited_rank();
    if (request().waiter != Request::Waiter::poller)
      return is_interruptible_ && is_interrupted() ? kNoRank : rank;
    return rank >= 0 && communicator_->job().is_dead(communicator_->group()[rank].job_rank)
               ? rank
               : kNoRank;
  }

  [[nodiscard]] bool is_interrupted() const override {
    return wanted_rank() == any_source && in_list<PointToPoint>(*this) && !is_matched() &&
           communicator_->is_obstructed(kAnySourceOrSelf);
  }

  [[nodiscard]] bool is_stranded() const override {
    return in_list<PointToPoint>(*this) && communicator_->is_obstructed(awaited_rank());
  }

  void on_awaited() override {
    is_interruptible_ = true;
    if (in_list<PointToPoint>(*this) && communicator_->is_troubled()) communicator_->check(*this);
  }

  void fail(const error_code& obstacle) override { cancel(extras().obstacle = obstacle); }

  collective::Reporter::Entry entry() override {
    using diagnosis::Operation;
    const auto from = static_cast<int>(is_matched() ? found_source : wanted_source);
    return {{.kind = goal == Goal::data ? Operation::Kind::receive : Operation::Kind::probe,
             .flags = is_matched() ? Operation::kMoves : 0U,
             .peer = from == any_source ? diagnosis::kAnyRank : from,
             .tag = static_cast<int>(id),
             .bytes = capacity},
            this};
  }

  [[nodiscard]] Inquirer* inquirer() const override {
    return CommunicatorState::inquirer_for(*this, communicator_);
  }

  void outline_end(trace::Event& event) override {
    messaging::take_route(*this, event);
    if (goal == Goal::peek || (extras_ != nullptr && extras_->obstacle)) return;
    outline_message(*communicator_, trace::Event::Role::receive, status().source, status().tag,
                    event);
    event.bytes = found.size();
  }

  std::function<bool()> cancel_if_unmatched() override {
    if (!is_matched()) withdraw(aborted());
    return {};
  }

  Connection* try_cancel(const error_code& reason, job::Rest rest) override {
    is_usual_ = false;
    return withdraw(reason, rest);
  }
  [[nodiscard]] Direction direction() const override { return Direction::receiving; }
  [[nodiscard]] bool is_cancellable() const override { return has_timeout_or_ticket(); }

  CommunicatorState* communicator_ = nullptr;
  Message* taken_ = nullptr;
  /// True if the receive has nothing to release on success, and so can become a spare.
  bool is_usual_ = true;
  bool truncates_ = false;
  bool is_interruptible_ = false;
  detail::OwnSends own_sends_{};
  std::unique_ptr<Extras, DeleteExtras> extras_;
};

template <auto mailbox>
void post_in(CommunicatorState& state, const detail::TaggedReceiveDescriptor& descriptor,
             Request& request) {
  if (!state.watch(descriptor.rank)) [[unlikely]]
    return descriptor.target->engine.complete(request, state.obstacle(kNoRank));
  auto& receive = PendingTaggedReceive::make(state, descriptor, request);
  receive.mailbox = &(state.*mailbox)();
  receive.mailbox->post(receive);
  // Checked after posting, so that a message that has arrived is received despite a later failure.
  if (state.is_troubled() && !request.test()) [[unlikely]]
    state.check(receive);
}

}  // namespace

void submit_partitioned(const detail::TaggedReceiveDescriptor& receive, Request& request) {
  post_in<&CommunicatorState::partitioned>(communicator_of(*receive.target), receive, request);
}

}  // namespace halyard::communicator

namespace halyard::detail {

void submit(TaggedReceiveDescriptor& descriptor, Request& request) {
  communicator::CommunicatorState& state = communicator::communicator_of(*descriptor.target);
  if (!communicator::is_rank_or_any(state.group(), descriptor.rank)) [[unlikely]]
    return communicator::receive_from_nobody(descriptor, request);
  communicator::check_receive(state.group(), descriptor.data, descriptor.rank, descriptor.tag);
  communicator::post_in<&communicator::CommunicatorState::tagged>(state, descriptor, request);
}

std::string describe(const TaggedReceiveDescriptor& descriptor) {
  return (descriptor.only_probes ? "probe for " : "receive of ") +
         communicator::describe_source(descriptor.rank, descriptor.tag);
}

HALYARD_INSTANTIATE_POLLED(TaggedReceiveDescriptor);

}  // namespace halyard::detail
