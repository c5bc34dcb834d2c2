#pragma once

/// @mainpage
/// Include `<halyard/halyard.hpp>`. Start with halyard::Worker and halyard::Endpoint for messages,
/// halyard::Communicator for jobs and collectives, halyard::RemoteRegion for one-sided transfers,
/// and halyard::Buffer for memory.
///
/// The rules below hold for all operations, so their own comments do not repeat them.
///
/// **Forms.** The options may be left out of each form.
///
///     peer.async_send_data(id, pieces, options, token);  // Any Asio token, or else deferred.
///     peer.send_data(id, pieces, options);               // Blocks, and throws system_error.
///     peer.send_data(id, pieces, options, error);        // Blocks, and sets an error_code.
///
/// **Completion.** A handler runs exactly once, on its associated executor (by default the
/// worker's), and never inside the call that started the operation. From then on Halyard does not
/// touch the operation's buffers, whatever the result.
///
/// **Lifetimes.** Arguments are copied, including lists of pieces, but the memory that a view
/// points to is not. A deferred operation does not keep its object alive, so keep a handle until
/// the operation has started. Destroying a worker aborts its pending operations.
///
/// **Cancellation.** "All types" means Asio's `terminal`, `partial` and `total`. An operation that
/// lists only the first two ignores `total`, because it may already have had an effect. Every
/// operation takes a `timeout` option, which acts as a cancellation unless its comment says
/// otherwise.
///
/// **Queues.** With a `queue` option, an operation that moves data runs between that CUDA stream's
/// earlier and later work. Its end releases the stream, whatever the outcome.
///
/// **Errors.** Names are those of halyard::Error or `asio::error`. Any operation can report:
/// - `timed_out`: its timeout passed.
/// - `operation_aborted`: it was cancelled, or its object was aborted or destroyed.
/// - `worker_closed`: it started after its worker was destroyed. An operation on an endpoint
///   reports `endpoint_closed` instead, and an accept `listener_closed`.
/// - `empty_handle`: its object is default-constructed or moved from. The asynchronous form throws
///   this error, because it has no executor to complete on.
/// - `would_deadlock`: a handler called the blocking form on another worker, or kept its own from
///   another thread's `queue` for `peer_timeout`.
/// - `wrong_memory_kind`, `no_driver`, `no_device`, `device_failure`, `out_of_memory`: a buffer is
///   not of the kind that its view states, or it could not be reached or staged.

#include <halyard/collective/communicator.hpp>
#include <halyard/collective/distributed_window.hpp>
#include <halyard/collective/join_options.hpp>
#include <halyard/collective/neighbourhood.hpp>
#include <halyard/collective/shared_window.hpp>
#include <halyard/core/call_status.hpp>
#include <halyard/core/error.hpp>
#include <halyard/core/key.hpp>
#include <halyard/core/limits.hpp>
#include <halyard/core/log.hpp>
#include <halyard/core/metrics.hpp>
#include <halyard/core/version.hpp>
#include <halyard/memory/buffer.hpp>
#include <halyard/memory/device_map.hpp>
#include <halyard/memory/queue.hpp>
#include <halyard/messaging/client.hpp>
#include <halyard/messaging/endpoint.hpp>
#include <halyard/messaging/listener.hpp>
#include <halyard/messaging/message.hpp>
#include <halyard/messaging/progress_thread.hpp>
#include <halyard/messaging/runtime.hpp>
#include <halyard/messaging/worker.hpp>
#include <halyard/transfer/grant.hpp>
#include <halyard/transfer/region.hpp>
#include <halyard/transfer/remote_region.hpp>
