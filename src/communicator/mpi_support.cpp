#include "communicator/mpi_support.hpp"

#include <algorithm>

#include "communicator/failure_watch.hpp"
#include "communicator/group_offer.hpp"
#include "core/asio_errors.hpp"
#include "core/explained.hpp"

namespace halyard::communicator {
namespace {

FailureWatch::Report fail_collectives_of(const Communicator& handle) {
  return [&state = communicator_behind(handle)](const error_code& error) {
    state.collectives().fail({.error = error});
  };
}

/// Watches `parent`, and some `ranks` of the job of `world`, which need not be members of `parent`.
class MeetingWatch {
 public:
  MeetingWatch(const Communicator& parent, const Communicator& world, std::span<const int> ranks,
               const FailureWatch::Report& report)
      : inside_{communicator_behind(parent), sift(parent, world, ranks, true), report},
        outside_{communicator_behind(world), sift(parent, world, ranks, false), report} {}

 private:
  static std::vector<int> sift(const Communicator& parent, const Communicator& world,
                               std::span<const int> ranks, bool keeps_members) {
    const bool is_one_job = &communicator_behind(parent).job() == &communicator_behind(world).job();
    std::vector<int> members = is_one_job ? job_ranks_of(parent) : std::vector<int>{};
    std::ranges::sort(members);
    std::vector<int> kept{ranks.begin(), ranks.end()};
    std::erase_if(
        kept, [&](int rank) { return std::ranges::binary_search(members, rank) != keeps_members; });
    return kept;
  }

  FailureWatch inside_;
  FailureWatch outside_;
};

/// Messages among ranks that meet, as in `form_among`.
class MeetingMessages {
 public:
  MeetingMessages(const Communicator& parent, const Communicator& world, std::span<const int> ranks,
                  int tag)
      : target_{target_of(world)},
        tag_{tag},
        calls_{target_->engine},
        watch_{parent, world, ranks, calls_.interrupter()} {}

  void send(ConstView data, int rank) {
    run(detail::TaggedSendDescriptor{target_, data, rank, tag_, {}});
  }
  void receive(MutableView data, int rank) {
    run(detail::TaggedReceiveDescriptor{target_, data, rank, tag_, {}});
  }

  void send_text(const std::string& text, int rank) {
    const std::uint64_t size = text.size();
    send({&size, sizeof size}, rank);
    send({text.data(), text.size()}, rank);
  }

  std::string receive_text(int rank) {
    std::uint64_t size = 0;
    receive({&size, sizeof size}, rank);
    if (size > GroupOffer::kLongestText) bootstrap::refuse_damage();
    std::string text(size, '\0');
    receive({text.data(), text.size()}, rank);
    return text;
  }

 private:
  template <class Descriptor>
  void run(Descriptor descriptor) {
    RequestOf<typename Descriptor::Result> request;
    calls_.run(request, [&](Request& own) { detail::submit_or_refuse(descriptor, own); });
  }

  detail::Object* target_;
  int tag_;
  InterruptibleCalls calls_;
  MeetingWatch watch_;
};

/// Fills in the mailboxes of all `ranks`. At first each entry of `ids` is this rank's own.
void exchange_ids(const Communicator& parent, const Communicator& world, std::span<const int> ranks,
                  int tag, std::span<job::MailboxIds> ids) {
  MeetingMessages messages{parent, world, ranks, tag};
  const auto bytes = [](std::span<job::MailboxIds> some) {
    return MutableView{some.data(), some.size_bytes()};
  };
  if (world.rank() != ranks.front()) {
    messages.send(bytes(ids.first(1)), ranks.front());
    return messages.receive(bytes(ids), ranks.front());
  }
  for (std::size_t i = 1; i < ranks.size(); ++i)
    messages.receive(bytes(ids.subspan(i, 1)), ranks[i]);
  for (const int rank : ranks.subspan(1)) messages.send(bytes(ids), rank);
}

struct DependentDuplicate {
  explicit DependentDuplicate(Communicator its_parent) : parent{std::move(its_parent)} {}

  Communicator parent;
  Communicator copy = parent.dup();
  // The parent's end with the worker is no failure: other ranks may still finish a collective.
  FailureWatch watch{communicator_behind(parent), {}, [this](const error_code& error) {
                       if (error != aborted()) fail_collectives_of(copy)(error);
                     }};
};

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

int node_of(const Communicator& handle) {
  const job::Job& job = communicator_behind(handle).job();
  return job.peer_info(job.rank()).node;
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
  const error_code error = attempt([&] { exchange_ids(parent, world, ranks, tag, ids); });
  Communicator by_messages = locked([&] {
    std::unique_ptr<Mailboxes> own = std::move(mailboxes);
    if (const error_code failure = error ? error : communicator.obstacle(kNoRank))
      throw system_error{failure};
    std::vector<job::Group::Member> members;
    members.reserve(ranks.size());
    for (const int rank : ranks) members.push_back({rank, ids[members.size()]});
    return communicator_behind(world).make_by_messages(std::move(members), std::move(own));
  });
  if (ranks.size() == 1) return by_messages;
  const MeetingWatch watch{parent, world, ranks, fail_collectives_of(by_messages)};
  return by_messages.dup();
}

std::function<std::string(const std::string&)> swap_with(const Communicator& parent,
                                                         const Communicator& world, int rank,
                                                         int tag) {
  return [parent, world, rank, tag](const std::string& own) {
    MeetingMessages messages{parent, world, {&rank, 1}, tag};
    const bool speaks_first = world.rank() < rank;
    if (speaks_first) messages.send_text(own, rank);
    std::string theirs = messages.receive_text(rank);
    if (!speaks_first) messages.send_text(own, rank);
    return theirs;
  };
}

std::shared_ptr<const Communicator> dependent_duplicate(Communicator parent) {
  const auto made = std::make_shared<DependentDuplicate>(std::move(parent));
  return {made, &made->copy};
}

int key_within_group(Communicator both, int boundary, int key) {
  std::vector<int> keys(static_cast<std::size_t>(both.size()));
  both.allgather(key, keys);
  const auto order_of = [&](int rank) {
    return std::tuple{rank >= boundary, keys[static_cast<std::size_t>(rank)], rank};
  };
  const auto own = order_of(both.rank());
  int earlier = 0;
  for (int rank = 0; rank < std::ssize(keys); ++rank) earlier += order_of(rank) < own ? 1 : 0;
  return earlier;
}

void limit_sources(const Communicator& handle, int first, int count) {
  const Scheduler::Guard guard{target_of(handle)->engine};
  communicator_behind(handle).limit_sources(first, count);
}

void run_on_behalf_of(const Communicator& parent, const Communicator& helper,
                      const std::function<void()>& collectives) {
  const FailureWatch watch{communicator_behind(parent), job_ranks_of(parent),
                           fail_collectives_of(helper)};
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
