#include "collective/failures.hpp"

#include <utility>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"

namespace halyard::collective {
namespace {

template <class... Words>
Failure mismatch_with(int other, const Words&... words) {
  return {explained(Error::collective_mismatch, concat(words...)), other};
}

}  // namespace

std::optional<job::Membership::Death> first_death_in(const job::Job& job, const job::Group& group) {
  return job.first_death([&](int rank) { return group.rank_of(rank) != kNobody; });
}

Failure failure_by_revocation(const job::Group& group, int other) {
  return {explained(Error::revoked, group.name(other) + " has revoked the communicator"), other};
}

Failure failure_by_death(const job::Group& group, const job::Membership::Death& death) {
  const int rank = group.rank_of(death.rank);
  const std::string cause = death.cause.empty() ? "" : ": " + death.cause;
  if (rank == group.rank()) {
    return {explained(Error::peer_lost,
                      concat("the other ranks have given up on ", group.name(rank), cause)),
            rank};
  }
  const std::string name =
      rank == kNobody ? concat("rank ", death.rank, " of the job") : group.name(rank);
  return {explained(Error::peer_lost, concat(name, " died or cannot be reached", cause)), rank};
}

Failure failure_by_leave(const job::Group& group, int other) {
  return {
      explained(Error::peer_closed, group.name(other) + " has left the job or the communicator"),
      other};
}

Failure failure_by_own_fault(const job::Group& group, const char* name, const error_code& code,
                             const std::string& cause) {
  return {explained(code, concat(group.name(group.rank()), " gave up ", name, ": ", cause)),
          group.rank()};
}

Failure failure_by_cancellation(const job::Group& group, const char* name) {
  return {
      explained(Error::collective_cancelled, concat(group.name(group.rank()), " cancelled ", name)),
      group.rank()};
}

Failure failure_by_timeout(const job::Group& group, const char* name, int late,
                           const error_code& timeout) {
  const std::string text = concat(name, " timed out on ", group.name(group.rank()));
  const std::string whom = late == kNobody ? "" : ", waiting for " + group.name(late);
  return {explained(timed_out(), text + whom + Inquirer::diagnosis_in(timeout)),
          late == kNobody ? group.rank() : late};
}

Failure failure_by_difference(const job::Group& group, const History::Difference& difference,
                              int other) {
  std::string first = concat("rank ", group.rank(), " called ", describe(difference.ours));
  std::string second = concat("rank ", other, " called ", describe(difference.theirs));
  if (other < group.rank()) std::swap(first, second);  // So that both ranks say the same.
  return mismatch_with(other, "in collective number ", difference.call + 1, ", ", first, ", but ",
                       second);
}

std::optional<Failure> failure_by_mismatch(const job::Group& group, const History& history,
                                           const Mismatch& mismatch, int other) {
  const CollectiveHeader& ours = history.last();
  const CollectiveHeader& theirs = mismatch.header;
  if (theirs == ours) {
    return mismatch_with(other, "in collective number ", history.calls(), ", ",
                         name_of(ours.signature().what), ", ", group.name(other), " sent ",
                         mismatch.bytes_sent, " bytes, but ", group.name(group.rank()),
                         " expected ", mismatch.bytes_expected);
  }
  if (theirs.sequence() != ours.sequence() || theirs.signature() == ours.signature())
    return std::nullopt;
  return failure_by_difference(group, {history.calls() - 1, ours.signature(), theirs.signature()},
                               other);
}

Failure failure_by_earlier_call(const job::Group& group, const History& history, int other) {
  return mismatch_with(other, group.name(group.rank()), " and ", group.name(other),
                       " differed in some collective before number ", history.calls() + 1);
}

Failure failure_by_skipped_call(const job::Group& group, const Signature& call, int other) {
  return mismatch_with(other, group.name(group.rank()), " called ", describe(call), ", but ",
                       group.name(other), " went on without it");
}

}  // namespace halyard::collective
