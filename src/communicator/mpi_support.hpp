#pragma once

#include <halyard/collective/communicator.hpp>
#include <span>
#include <vector>

// What the MPI library needs beyond the public interface and messaging/polling.hpp.

namespace halyard::communicator {

HALYARD_API detail::Object* target_of(const Communicator& handle);
/// Each member's rank in the job.
HALYARD_API std::vector<int> job_ranks_of(const Communicator& handle);
/// Makes a communicator of `ranks`, which alone call it. They use `tag` on `parent` to meet.
HALYARD_API Communicator form_among(Communicator& parent, std::span<const int> ranks, int tag);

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
