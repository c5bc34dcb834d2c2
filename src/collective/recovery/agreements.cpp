#include "collective/recovery/agreements.hpp"

#include "core/explained.hpp"
#include "core/text.hpp"

namespace halyard::collective {

Agreements::Agreements(job::Job& job, Notices& notices, const job::Group& group,
                       FailedRanks& failed, std::function<void()> on_decided)
    : job_{job},
      notices_{notices},
      group_{group},
      failed_{failed},
      on_decided_{std::move(on_decided)} {
  notices_.add(group_, *this);
}

void Agreements::add(Operation& operation) {
  if (failure_) return operation.on_failure(failure_);
  queue_.push_back(operation);
  job_.engine().loop().defer(*this);
}

void Agreements::contribute(Agreement::Value own) {
  own.acknowledged.assign(failed_.acknowledged().begin(), failed_.acknowledged().end());
  std::ranges::sort(own.acknowledged);
  note_absent_ranks();
  if (failure_) return;
  send(current_, numbered(current_).contribute(std::move(own)));
  job_.engine().loop().defer(*this);
}

void Agreements::finish() {
  queue_.pop_front();
  has_begun_ = false;
  job_.engine().loop().defer(*this);
}

Agreement& Agreements::numbered(std::uint64_t number) {
  return open_.try_emplace(number, group_.rank(), group_.size()).first->second;
}

Agreement::Ranks Agreements::awaited() const {
  const auto found = open_.find(current_);
  return found == open_.end() ? Agreement::Ranks{} : found->second.awaited();
}

void Agreements::note_absent_ranks() {
  Agreement::Ranks absent;
  for (int rank = 0; rank < group_.size() && !failure_; ++rank) {
    const int job_rank = group_[rank].job_rank;
    const bool is_present = job_.membership().is_present(job_rank);
    if (!is_present) job_.settle_device_fault(job_rank);
    if (!is_present || absent_.contains(rank)) absent.push_back(rank);
  }
  if (!failure_) send(current_, numbered(current_).note_absent(absent));
}

void Agreements::on_job_news() {
  if (!queue_.empty()) job_.engine().loop().defer(*this);
}

void Agreements::send(std::uint64_t number, const Agreement::Outgoing& messages) const {
  for (const auto& [rank, message] : messages)
    notices_.send(group_, rank, {.kind = Notice::Kind::agreement, .call = number},
                  message.encode());
}

void Agreements::on_notice(const Notice& notice, std::string_view body) {
  if (notice.kind == Notice::Kind::absence) absent_.insert(notice.from);
  if (notice.kind == Notice::Kind::agreement) {
    if (failure_) return notices_.send(group_, notice.from, {.kind = Notice::Kind::absence});
    const auto message = Agreement::Message::decode(body, group_.size());
    if (!message || notice.call > current_ + 1) return;
    // Only a rank that has been excluded can be further behind, and the last agreement tells it so.
    const bool is_old = notice.call + 1 < current_;
    if (is_old && !absent_.contains(notice.from)) return;
    send(notice.call, numbered(is_old ? current_ - 1 : notice.call).receive(notice.from, *message));
  }
  on_job_news();
}

void Agreements::run_deferred() {
  if (queue_.empty()) return;
  if (!std::exchange(has_begun_, true)) return queue_.front().begin();
  const auto found = open_.find(current_);
  if (found == open_.end() || !found->second.has_contributed()) return;
  const Agreement& agreement = found->second;
  if (agreement.decision() == nullptr) note_absent_ranks();
  if (failure_) return;
  if (agreement.is_excluded()) {
    return stop(explained(Error::peer_lost,
                          concat("the other ranks have given up on ", group_.name(group_.rank()))));
  }
  if (const Agreement::Value* decided = agreement.decision()) conclude(*decided);
}

void Agreements::conclude(const Agreement::Value& decided) {
  open_.erase(open_.begin(), open_.find(current_++));
  for (const int rank : decided.absent) {
    absent_.insert(rank);
    failed_.add(rank);
  }
  on_decided_();
  queue_.front().on_decision(decided);
}

void Agreements::stop(const error_code& error) {
  if (std::exchange(failure_, error)) return;
  for (const auto& [number, agreement] : open_) {
    for (const int rank : agreement.correspondents())
      notices_.send(group_, rank, {.kind = Notice::Kind::absence});
  }
  while (!queue_.empty()) {
    Operation& operation = queue_.front();
    queue_.pop_front();
    operation.on_failure(error);
  }
}

void Agreements::close() {
  leave_list<DeferredTask>(*this);
  notices_.remove(group_, *this);
}

}  // namespace halyard::collective
