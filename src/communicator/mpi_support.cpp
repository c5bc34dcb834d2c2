#include "communicator/mpi_support.hpp"

#include "communicator/state.hpp"
#include "core/explained.hpp"

namespace halyard::communicator {

detail::Object* target_of(const Communicator& handle) {
  return detail::HandleAccess::state_of(handle);
}

std::vector<int> job_ranks_of(const Communicator& handle) {
  const job::Group& group = communicator_of(*target_of(handle)).group();
  std::vector<int> ranks;
  ranks.reserve(static_cast<std::size_t>(group.size()));
  for (int rank = 0; rank < group.size(); ++rank) ranks.push_back(group[rank].job_rank);
  return ranks;
}

Communicator form_among(Communicator& parent, std::span<const int> ranks, int tag) {
  CommunicatorState& communicator = communicator_of(*target_of(parent));
  messaging::Engine& engine = communicator.job().engine();
  const auto locked = [&](auto action) {
    const Scheduler::Guard guard{engine};
    return action();
  };
  auto mailboxes = locked([&] { return std::make_unique<Mailboxes>(engine.matcher()); });
  std::vector<job::MailboxIds> ids(ranks.size(), mailboxes->ids());
  const error_code error = attempt([&] {
    if (parent.rank() != ranks.front()) {
      parent.send(ids.front(), ranks.front(), tag);
      parent.receive(ids, ranks.front(), tag);
      return;
    }
    for (std::size_t i = 1; i < ranks.size(); ++i) parent.receive(ids[i], ranks[i], tag);
    for (const int rank : ranks.subspan(1)) parent.send(ids, rank, tag);
  });
  Communicator by_messages = locked([&] {
    std::unique_ptr<Mailboxes> own = std::move(mailboxes);
    if (error) throw system_error{error};
    std::vector<job::Group::Member> members;
    members.reserve(ranks.size());
    for (const int rank : ranks)
      members.push_back({communicator.group()[rank].job_rank, ids[members.size()]});
    return communicator.make_by_messages(std::move(members), std::move(own));
  });
  return ranks.size() == 1 ? by_messages : by_messages.dup();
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
