#pragma once

#include <functional>
#include <halyard/collective/communicator.hpp>
#include <span>
#include <vector>

// What the MPI library needs beyond the public interface and messaging/polling.hpp.

namespace halyard::communicator {

HALYARD_API detail::Object* target_of(const Communicator& handle);
/// Each member's rank in the job.
HALYARD_API std::vector<int> job_ranks_of(const Communicator& handle);
/// Makes a communicator of some ranks of `parent`, which alone call it. They meet with `tag` on
/// `world`, whose ranks are the job's, as `ranks` are. It fails if `parent` or one of them does.
HALYARD_API Communicator form_among(const Communicator& parent, const Communicator& world,
                                    std::span<const int> ranks, int tag);

/// Runs collectives of `helper` that finish one of `parent`, and fails them if `parent` or one of
/// its ranks fails. That may keep other ranks from coming, and a program cannot revoke `helper`.
HALYARD_API void run_on_behalf_of(const Communicator& parent, const Communicator& helper,
                                  const std::function<void()>& collectives);

/// See `CommunicatorState::set_fails_at_any_death`. It does nothing with only one rank.
HALYARD_API void set_fails_at_any_death(const Communicator& handle, bool fails);

/// Ends a request that stands for no operation of Halyard's, and wakes a thread that waits for it.
HALYARD_API void complete(detail::Object& target, detail::Request& request);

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
