#pragma once

#include <halyard/collective/status.hpp>

#include "collective/executor.hpp"
#include "job/group.hpp"

// The failures that a communicator reports: each one's code, its message and the rank at fault.
// `name` is a collective's, and `other` is a rank of the group.
namespace halyard::collective {

/// Also one that only another rank of this host has noticed so far.
std::optional<job::Membership::Death> first_death_in(const job::Job& job, const job::Group& group);

Failure failure_by_revocation(const job::Group& group, int other);
Failure failure_by_death(const job::Group& group, const job::Membership::Death& death);
Failure failure_by_leave(const job::Group& group, int other);

Failure failure_by_own_fault(const job::Group& group, const char* name, const error_code& code,
                             const std::string& cause);
Failure failure_by_cancellation(const job::Group& group, const char* name);
/// `late` may be `kNobody`.
Failure failure_by_timeout(const job::Group& group, const char* name, int late,
                           const error_code& timeout);

Failure failure_by_difference(const job::Group& group, const History::Difference& difference,
                              int other);
/// For data that does not fit the last call. Nothing if the ranks differed in an earlier call.
std::optional<Failure> failure_by_mismatch(const job::Group& group, const History& history,
                                           const Mismatch& mismatch, int other);
/// For a difference in some earlier call, which cannot be identified.
Failure failure_by_earlier_call(const job::Group& group, const History& history, int other);
Failure failure_by_skipped_call(const job::Group& group, const Signature& call, int other);

}  // namespace halyard::collective
