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

/// Stands for a wait that has nothing to wait for. It polls now and then.
HALYARD_API void wait_for_none(Object& target);

/// Whether a rank's failure has ended or interrupted some of the requests.
struct Setback {
  explicit operator bool() const { return interrupted.data() != nullptr; }

  /// These stay pending; see `Pending::is_interrupted`. The next three functions move them to the
  /// front of `requests`, in the order of their addresses. Null if there is no setback.
  std::span<Request* const> interrupted;
};

HALYARD_API Setback test(Object& target, std::span<Request*> requests);
/// Waits until all requests are done, or there is a setback.
HALYARD_API Setback wait_all(Object& target, std::span<Request*> requests);
/// Waits until some request is done, or there is a setback. `requests` must not be empty.
HALYARD_API Setback wait_any(Object& target, std::span<Request*> requests);

/// Completes a request that stands for no operation, and wakes a thread that waits for it.
HALYARD_API void complete(Object& target, Request& request);

/// Ends a send or a receive with `operation_aborted`, unless it has been matched.
HALYARD_API void cancel_if_unmatched(Object& target, Request& request);

}  // namespace halyard::detail
