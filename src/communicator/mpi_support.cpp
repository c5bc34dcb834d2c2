#include "communicator/mpi_support.hpp"

#include "communicator/state.hpp"
#include "core/explained.hpp"
#include "messaging/adapters.hpp"

namespace halyard::communicator {
namespace {

/// While it lives, it reports once that `parent` has failed, or that one of `job_ranks` has died.
class FailureWatch final : PointToPoint {
 public:
  using Report = std::function<void(const error_code&)>;

  FailureWatch(CommunicatorState& parent, std::span<const int> job_ranks, Report report)
      : parent_{parent}, job_ranks_{job_ranks}, report_{std::move(report)} {
    const Scheduler::Guard guard{parent_.job().engine()};
    parent_.add(*this);
    parent_.check(*this);
  }

  FailureWatch(const FailureWatch&) = delete;
  FailureWatch& operator=(const FailureWatch&) = delete;
  ~FailureWatch() {
    const Scheduler::Guard guard{parent_.job().engine()};
    leave_list<PointToPoint>(*this);
  }

 private:
  [[nodiscard]] int needed_rank() const override {
    for (const int rank : job_ranks_) {
      if (parent_.job().is_dead(rank)) return parent_.group().rank_of(rank);
    }
    return kNoRank;
  }

  void fail(const error_code& obstacle) override { report_(obstacle); }

  CommunicatorState& parent_;
  std::span<const int> job_ranks_;
  Report report_;
};

FailureWatch::Report fail_collectives_of(const Communicator& handle) {
  return [&state = communicator_behind(handle)](const error_code& error) {
    state.collectives().fail({.error = error});
  };
}

/// Fills in the mailboxes of all `ranks`. At first each entry of `ids` is this rank's own.
void exchange_ids(CommunicatorState& parent, const Communicator& world, std::span<const int> ranks,
                  int tag, std::span<job::MailboxIds> ids) {
  messaging::Engine& engine = parent.job().engine();
  error_code failure;
  Request* current = nullptr;
  const FailureWatch watch{parent, ranks, [&](const error_code& error) {
                             failure = error;
                             if (current != nullptr && !current->test())
                               current->pending->cancel(error);
                           }};
  const auto run = [&]<class Descriptor>(Descriptor descriptor) {
    RequestOf<typename Descriptor::Result> request;
    const Scheduler::Guard guard{engine};
    if (failure) throw system_error{failure};
    detail::submit_or_refuse(descriptor, request);
    current = &request;
    engine.wait_for(request, guard);
    current = nullptr;
    if (request.error) throw system_error{failure ? failure : request.error};
  };
  const auto send = [&](std::span<job::MailboxIds> data, int rank) {
    run(detail::TaggedSendDescriptor{
        target_of(world), {data.data(), data.size_bytes()}, rank, tag, {}});
  };
  const auto receive = [&](std::span<job::MailboxIds> data, int rank) {
    run(detail::TaggedReceiveDescriptor{
        target_of(world), {data.data(), data.size_bytes()}, rank, tag, {}});
  };
  if (world.rank() != ranks.front()) {
    send(ids.first(1), ranks.front());
    return receive(ids, ranks.front());
  }
  for (std::size_t i = 1; i < ranks.size(); ++i) receive(ids.subspan(i, 1), ranks[i]);
  for (const int rank : ranks.subspan(1)) send(ids, rank);
}

}  // namespace

detail::Object* target_of(const Communicator& handle) {
  return detail::HandleAccess::state_of(handle);
}

std::vector<int> job_ranks_of(const Communicator& handle) {
  const job::Group& group = communicator_behind(handle).group();
  std::vector<int> ranks;
  ranks.reserve(static_cast<std::size_t>(group.size()));
  for (int rank = 0; rank < group.size(); ++rank) ranks.push_back(group[rank].job_rank);
  return ranks;
}

Communicator form_among(const Communicator& parent, const Communicator& world,
                        std::span<const int> ranks, int tag) {
  CommunicatorState& communicator = communicator_behind(parent);
  messaging::Engine& engine = communicator.job().engine();
  const auto locked = [&](auto action) {
    const Scheduler::Guard guard{engine};
    return action();
  };
  auto mailboxes = locked([&] { return std::make_unique<Mailboxes>(engine.matcher()); });
  std::vector<job::MailboxIds> ids(ranks.size(), mailboxes->ids());
  const error_code error = attempt([&] { exchange_ids(communicator, world, ranks, tag, ids); });
  Communicator by_messages = locked([&] {
    std::unique_ptr<Mailboxes> own = std::move(mailboxes);
    if (const error_code failure = error ? error : communicator.obstacle(kNoRank))
      throw system_error{failure};
    std::vector<job::Group::Member> members;
    members.reserve(ranks.size());
    for (const int rank : ranks) members.push_back({rank, ids[members.size()]});
    return communicator.make_by_messages(std::move(members), std::move(own));
  });
  if (ranks.size() == 1) return by_messages;
  const FailureWatch watch{communicator, ranks, fail_collectives_of(by_messages)};
  return by_messages.dup();
}

void run_on_behalf_of(const Communicator& parent, const Communicator& helper,
                      const std::function<void()>& collectives) {
  const std::vector<int> ranks = job_ranks_of(parent);
  const FailureWatch watch{communicator_behind(parent), ranks, fail_collectives_of(helper)};
  collectives();
}

void set_fails_at_any_death(const Communicator& handle, bool fails) {
  const Scheduler::Guard guard{target_of(handle)->engine};
  communicator_behind(handle).set_fails_at_any_death(fails && handle.size() > 1);
}

void complete(detail::Object& target, detail::Request& request) {
  Scheduler& scheduler = target.engine;
  const Scheduler::Guard guard{scheduler};
  scheduler.complete(request);
}

detail::FetchDescriptor fetch_of(const Message& message, MutablePieces pieces) {
  return detail::HandleAccess::fetch_of(message, std::move(pieces));
}

Reduction reduction_by(detail::Kernel kernel, std::shared_ptr<const void> function,
                       ElementType type, Commutative commutative) {
  return collective::Reducer::reduction_by(kernel, std::move(function), type, commutative);
}

void reduce_into(MutableView right, ConstView left, const Reduction& reduction, ElementType type) {
  collective::Reducer{reduction, type}(right.data(), left.data(), right.data(), right.size());
}

void ask_launcher_to_abort(int status) { bootstrap::ask_for_abort(status); }

}  // namespace halyard::communicator
