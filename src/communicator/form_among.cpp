#include "communicator/form_among.hpp"

#include <algorithm>

#include "communicator/failure_watch.hpp"
#include "communicator/group_offer.hpp"
#include "communicator/mpi_support.hpp"
#include "core/explained.hpp"

namespace halyard::communicator {
namespace {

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

}  // namespace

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

Swap swap_with(const Communicator& parent, const Communicator& world, int rank, int tag) {
  return [parent, world, rank, tag](const std::string& own) {
    MeetingMessages messages{parent, world, {&rank, 1}, tag};
    const bool speaks_first = world.rank() < rank;
    if (speaks_first) messages.send_text(own, rank);
    std::string theirs = messages.receive_text(rank);
    if (!speaks_first) messages.send_text(own, rank);
    return theirs;
  };
}

}  // namespace halyard::communicator
