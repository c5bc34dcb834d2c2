#include "collective/exchange.hpp"

#include "collective/arguments.hpp"
#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/text.hpp"
#include "memory/measure.hpp"
#include "messaging/claims.hpp"

namespace halyard::collective {
namespace {

[[noreturn, gnu::cold, gnu::noinline]] void refuse_tag(int tag) {
  throw system_error{Error::bad_argument, concat("the tag ", tag, " is negative")};
}

void require_tag(int tag) {
  if (tag < 0) refuse_tag(tag);
}

[[gnu::noinline]] void require_valid_if_unusual(ConstView data) {
  if (!is_valid(data))
    throw system_error{Error::bad_argument, "the data has a size but no address"};
  require_usable(data, "the data");
}

void require_valid(ConstView data) {
  if (!is_plain(data)) require_valid_if_unusual(data);
}

protocol::MessageOutline unchecked_outline(const Roster& roster, const ConstView& data, int rank,
                                           int tag) {
  return {.id = static_cast<MessageId>(tag),
          .flags = protocol::kTagged,
          .pieces = {&data, 1},
          .label = {roster[rank].mailboxes.tagged, static_cast<std::uint32_t>(roster.rank())}};
}

}  // namespace

protocol::MessageOutline outline(const Group& group, const ConstView& data, int rank, int tag) {
  require_rank(rank, group.roster().size(), "the destination");
  require_tag(tag);
  require_valid(data);
  return unchecked_outline(group.roster(), data, rank, tag);
}

// Flattened, so that the compiler drops all that a plain message does not need.
[[gnu::flatten]] bool try_send(Group& group, ConstView data, int rank, int tag) {
  const Roster& roster = group.roster();
  return rank >= 0 && rank < roster.size() && tag >= 0 && !group.obstacle(rank) &&
         try_send(group.job().mesh(), roster[rank].job_rank,
                  unchecked_outline(roster, data, rank, tag));
}

void check_receive(const Group& group, MutableView data, int source, int tag) {
  if (source != any_source) require_rank(source, group.roster().size(), "the source");
  if (tag != any_tag) require_tag(tag);
  require_valid(data);
}

void Exchange::Send::finish(const error_code& error) {
  finished = true;
  owner.on_finished(is_recalled && error == Error::rejected ? aborted() : error, rank);
}

void Exchange::Receive::finish(const error_code& error) {
  finished = true;
  const auto rank = static_cast<int>(found_source);
  if (!error || error == Error::buffer_too_small) {
    owner.result<Status>() = {rank, static_cast<int>(found.id()), found.size()};
  }
  if (holds && !error) [[unlikely]]
    messaging::claim_data(*owner.claim(), *this);
  owner.on_finished(error, rank);
}

void Exchange::Withdrawal::serve() { owner.cancel(aborted()); }

int Exchange::needed_rank() const {
  if (!receive_ || receive_->finished || receive_->is_matched()) return kNoRank;
  return static_cast<int>(receive_->wanted_source);
}

[[gnu::noinline]] void Exchange::check_hope() {
  const error_code obstacle = group_.obstacle(needed_rank());
  if (!obstacle) return;
  obstacle_ = obstacle;
  cancel(obstacle);
}

Connection* Exchange::cancel_if_unmatched() {
  constexpr auto announced = protocol::SendOperation::Stage::announced;
  if (!send_ || send_->stage > announced) return nullptr;
  if (send_->stage < announced) {
    cancel(aborted());
    return nullptr;
  }
  // Only its receiver knows whether an announced message has been matched.
  send_->is_recalled = true;
  return &send_->recall();
}

void Exchange::on_finished(const error_code& error, int rank) {
  if (error && !error_) note_error(error, rank);
  release();
}

[[gnu::noinline]] void Exchange::note_error(const error_code& error, int rank) {
  error_ = obstacle_ ? obstacle_ : group_.explain(error, rank);
  engine().loop().request(withdrawal_);
}

void Exchange::release() {
  if (--unfinished_ != 0) return;
  if (error_ || send_ || !copy_.empty()) [[unlikely]]
    return complete(error_);
  leave_list<Dependent>(*this);
  complete_now_delete_later({});
}

Connection* Exchange::try_cancel(const error_code& reason, Rest rest) {
  ++unfinished_;
  Connection* stalling = nullptr;
  if (receive_ && !receive_->finished) stalling = receive_->withdraw(reason, rest);
  if (send_ && !send_->finished) {
    if (Connection* connection = send_->withdraw(reason, rest)) stalling = connection;
  }
  release();
  return stalling;
}

}  // namespace halyard::collective
