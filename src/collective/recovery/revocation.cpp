#include "collective/recovery/revocation.hpp"

namespace halyard::collective {

Revocation::Revocation(job::Job& job, Notices& notices, const job::Group& group,
                       std::function<void(int)> on_revoked)
    : job_{job}, notices_{notices}, group_{group}, on_revoked_{std::move(on_revoked)} {
  notices_.add(group_, *this);
}

void Revocation::begin(int origin) {
  if (has_begun()) return;
  origin_ = origin;
  // This rank may leave next, and a connection that is still being made would then deliver nothing.
  for (int rank = 0; origin == group_.rank() && rank < group_.size(); ++rank) {
    if (job_.connections().connection_to(group_[rank].job_rank) != nullptr) tell(rank);
  }
  on_job_news();
  on_revoked_(origin);
}

void Revocation::on_job_news() {
  if (!has_begun()) return;
  const std::int64_t size = group_.size();
  for (std::int64_t distance = 1; distance < size; distance *= 2) {
    for (std::int64_t step = distance; step < size; ++step) {
      const auto rank = static_cast<int>((group_.rank() + step) % size);
      if (absent_.contains(rank) || !job_.membership().is_present(group_[rank].job_rank)) continue;
      tell(rank);
      break;
    }
  }
}

void Revocation::tell(int rank) {
  if (rank != group_.rank() && told_.insert(rank).second)
    notices_.send(group_, rank, {.kind = Notice::Kind::revocation, .awaited = origin_});
}

void Revocation::on_notice(const Notice& notice, std::string_view /*body*/) {
  if (notice.kind == Notice::Kind::absence) {
    absent_.insert(notice.from);
    return on_job_news();
  }
  const int origin = notice.awaited;
  if (notice.kind != Notice::Kind::revocation || origin < 0 || origin >= group_.size()) return;
  informers_.insert(notice.from);
  begin(origin);
}

void Revocation::close() {
  for (const int rank : informers_) {
    if (job_.connections().is_in_touch(group_[rank].job_rank))
      notices_.send(group_, rank, {.kind = Notice::Kind::absence});
  }
  notices_.remove(group_, *this);
}

}  // namespace halyard::collective
