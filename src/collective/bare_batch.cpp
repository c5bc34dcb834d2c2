#include "collective/bare_batch.hpp"

#include "messaging/pending_batch.hpp"

namespace halyard::collective {
namespace {

class TaggedBatch final : public messaging::PendingBatch, public Dependent {
 public:
  TaggedBatch(Group& group, Connection& connection, int rank)
      : PendingBatch{connection.engine()}, group_{group}, connection_{connection}, rank_{rank} {
    group.add(*this);
  }

  // The link only ever copies a batch, so it ends at once.
  void check_hope() override {
    obstacle_ = group_.obstacle(kNoRank);
    if (obstacle_) connection_.use().cancel(*this, obstacle_);
  }

  void finish(const error_code& error) override {
    PendingBatch::finish(!error || obstacle_ ? error : group_.explain(error, rank_));
  }

 private:
  Group& group_;
  Connection& connection_;
  int rank_;
  error_code obstacle_;
};

}  // namespace

bool try_batch(Group& group, int rank, const protocol::MessageOutline& message, Protocol protocol,
               detail::Completion& completion) {
  Connection* connection = group.job().mesh().connection_to(group.roster()[rank].job_rank);
  if (connection == nullptr) return false;
  const bool is_in_burst = connection->note_unawaited_send();
  if (!is_in_burst && !connection->channel().sender().has_backlog()) return false;
  if (!messaging::PendingBatch::try_add(*connection, message, protocol, completion, [&] {
        return new TaggedBatch{group, *connection, rank};
      })) {
    return false;
  }
  if (is_in_burst) connection->hold_back();
  return true;
}

}  // namespace halyard::collective
