#pragma once

#include <halyard/messaging/detail/descriptors.hpp>
#include <span>

// The adapter for callers that have no executor, such as MPI: they own their requests, and test
// them or wait for them. Any thread may call these. `target` is any object of the worker.

namespace halyard::detail {

template <class Descriptor>
HALYARD_API void start_polled(Descriptor& descriptor, Request& request);

struct OwnedRequest final : RequestOf<void>, Cached {};

/// Starts an operation that mostly succeeds at once. Returns null then, and otherwise its request.
template <class Descriptor>
HALYARD_API std::unique_ptr<OwnedRequest> start_polled(Descriptor& descriptor);

template <class Descriptor>
HALYARD_API void submit_and_wait(Descriptor& descriptor, Request& request);

/// Polls once, without waiting.
HALYARD_API void poll(Object& target);

HALYARD_API void wait_all(Object& target, std::span<Request* const> requests);
/// `requests` must not be empty.
HALYARD_API void wait_any(Object& target, std::span<Request* const> requests);

/// Ends a send or a receive with `operation_aborted`, unless it has been matched.
HALYARD_API void cancel_if_unmatched(Object& target, Request& request);

}  // namespace halyard::detail
