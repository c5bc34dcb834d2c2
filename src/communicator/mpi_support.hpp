#pragma once

#include <functional>
#include <halyard/collective/communicator.hpp>
#include <memory>
#include <vector>

// What the MPI library needs beyond the public interface and messaging/polling.hpp.

namespace halyard::communicator {

HALYARD_API detail::Object* target_of(const Communicator& handle);
/// Each member's rank in the job.
HALYARD_API std::vector<int> job_ranks_of(const Communicator& handle);
/// A number from 0 on, which is the same for the ranks that can share memory.
HALYARD_API int node_of(const Communicator& handle);

/// A duplicate whose collectives also fail when `parent` is revoked, or fails as a whole.
HALYARD_API std::shared_ptr<const Communicator> dependent_duplicate(Communicator parent);

/// For a communicator of two groups, of which the upper starts at rank `boundary`: a collective
/// that gives a key with which a split keeps the groups apart, and orders each by `key`.
HALYARD_API int key_within_group(Communicator both, int boundary, int key);
/// See `CommunicatorState::limit_sources`.
HALYARD_API void limit_sources(const Communicator& handle, int first, int count);

/// Runs collectives of `helper` that finish one of `parent`, and fails them if `parent` or one of
/// its ranks fails. That may keep other ranks from coming, and a program cannot revoke `helper`.
HALYARD_API void run_on_behalf_of(const Communicator& parent, const Communicator& helper,
                                  const std::function<void()>& collectives);

/// See `CommunicatorState::set_fails_at_any_death`. It does nothing with only one rank.
HALYARD_API void set_fails_at_any_death(const Communicator& handle, bool fails);

/// Describes the fetch of a message that a probe has taken.
HALYARD_API detail::FetchDescriptor fetch_of(const Message& message, MutablePieces pieces);

HALYARD_API Reduction reduction_by(detail::Kernel kernel, std::shared_ptr<const void> function,
                                   ElementType type, Commutative commutative);
/// Sets `right` to `left op right`. Both are host memory, and the reduction must fit the type.
HALYARD_API void reduce_into(MutableView right, ConstView left, const Reduction& reduction,
                             ElementType type);

/// See `bootstrap::ask_for_abort`.
HALYARD_API void ask_launcher_to_abort(int status);

}  // namespace halyard::communicator
