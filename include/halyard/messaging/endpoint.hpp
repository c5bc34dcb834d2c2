#pragma once

#include <halyard/core/counters.hpp>
#include <halyard/core/transport.hpp>
#include <halyard/messaging/detail/operation.hpp>
#include <halyard/messaging/message.hpp>
#include <memory>
#include <string>
#include <utility>

namespace halyard {

/// A connection to one peer. Copies are handles to the same connection, and each `Message` and
/// `RemoteRegion` from it also holds one. When the last handle is destroyed, pending operations are
/// aborted and the peer sees the end of the stream. Only `flush` and `close` confirm delivery.
///
/// Rules for its operations, and for those of its messages:
/// - Lifetimes: some handle must live until the operation completes.
/// - Connection errors: `endpoint_closed` if this side has closed or aborted the endpoint,
///   `peer_closed` if the peer closed before the message was through, `peer_lost` if it died,
///   aborted or cannot be reached, and `protocol_violation` if it sent a malformed frame.
/// - Stalls: with RDMA or CUDA IPC, UCX may hold the memory of a cancelled operation. If its
///   payload then stands still for `Settings::cancel_grace`, the connection is closed by force with
///   `outcome_unknown`. A job's connection is not: it gives UCX no memory of an operation that has
///   a timeout or a cancellation slot.
class HALYARD_API Endpoint {
 public:
  using executor_type = asio::any_io_executor;

  /// An empty handle.
  Endpoint() = default;

  /// Sends a message. Messages with one id are matched in the order of their sends.
  /// - Completes with `(error_code)` when the pieces can be reused. Under rendezvous that is only
  ///   after the receiver has asked for the payload.
  /// - Lifetimes: the memory of `pieces` and `options.header` must stay valid and unchanged until
  ///   completion.
  /// - Cancellation: all types. A send that is still waiting ends at once, and the peer never gets
  ///   the payload. One whose payload is moving runs on and succeeds, unless the payload stands
  ///   still for `Settings::cancel_grace`; then it is withdrawn.
  /// - Errors: `header_too_large`, `too_many_pieces`, `invalid_piece`, `eager_too_large` or
  ///   `too_many_pending`, with nothing sent; `rejected` if the receiver drops a rendezvous message
  ///   unfetched; the connection errors of `Endpoint`.
  HALYARD_OPERATION_WITH(SendOptions, async_send_data, void, send_data,
                         (MessageId id, ConstPieces pieces),
                         detail::SendDescriptor{state_.get(), id, std::move(pieces), options})

  /// Receives the next message with this id from this peer into `pieces`, which need not be split
  /// as the sender's were.
  /// - Completes with `(error_code, MessageInfo)`.
  /// - Lifetimes: the memory of `pieces` must stay valid until completion.
  /// - Cancellation: all types. It consumes no message, even if it had already succeeded and only
  ///   its handler had not run. The pieces may have been written to. After a timeout, a payload
  ///   that is moving runs on as in `async_send_data`.
  /// - Errors: `buffer_too_small`, after which the info describes the message and it can still be
  ///   received; `too_many_pieces`; `invalid_piece`; `withdrawn` if the sender cancels after part
  ///   of the payload was written; `eof` if the peer has closed and no message with this id is
  ///   left; the connection errors of `Endpoint`.
  HALYARD_OPERATION(async_receive_data, MessageInfo, receive_data,
                    (MessageId id, MutablePieces pieces),
                    detail::ReceiveDataDescriptor{state_.get(), detail::From::this_endpoint, id,
                                                  std::move(pieces), options})

  /// Takes the next message with this id from this peer, leaving its payload to be fetched.
  /// - Completes with `(error_code, Message)`.
  /// - Lifetimes: it borrows no memory.
  /// - Cancellation: all types. It consumes no message, even if it had already succeeded and only
  ///   its handler had not run.
  /// - Errors: `eof` if the peer has closed and no message with this id is left; the connection
  ///   errors of `Endpoint`.
  HALYARD_OPERATION(async_receive, Message, receive, (MessageId id),
                    detail::ReceiveDescriptor{state_.get(), detail::From::this_endpoint, id,
                                              options})

  /// Sends a request that the receiver answers with `Message::async_reply`. The callee sees the
  /// timeout as a deadline, which also holds for fetching the reply and for all parts of a stream.
  /// - Completes with `(error_code, Message)`: the reply, whose payload is still to be fetched. If
  ///   the callee has failed the call, the message's header is its text.
  /// - Lifetimes: the memory of `pieces` and `options.header` must stay valid and unchanged until
  ///   completion.
  /// - Cancellation: `terminal` and `partial`. The request is cancelled as in `async_send_data`,
  ///   but the call fails even if the request gets through. A callee that has taken it is told. It
  ///   may still act on it, and its reply is dropped.
  /// - Errors: the callee's `CallStatus`; `no_reply` if the callee drops the call, cancels its
  ///   reply or closes; `not_served`, `overloaded` or `draining` if it refuses the call; those of
  ///   `async_send_data`. For each, `may_have_run` says whether it is safe to call again.
  HALYARD_OPERATION_WITH(SendOptions, async_call, Message, call, (MessageId id, ConstPieces pieces),
                         detail::CallDescriptor{state_.get(), id, std::move(pieces), options})

  /// Waits until all earlier sends and one-sided transfers have ended, and the peer's Halyard has
  /// acknowledged what was sent. A rendezvous message holds it up until the peer takes that
  /// message.
  /// - Completes with `(error_code)`.
  /// - Lifetimes: it borrows no memory.
  /// - Cancellation: all types. Only the wait ends; the sends go on.
  /// - Errors: the connection errors of `Endpoint`. A send's own error, such as `rejected`, does
  ///   not fail the flush.
  HALYARD_OPERATION(async_flush, void, flush, (),
                    detail::WaitDescriptor{state_.get(), detail::WaitDescriptor::For::flush,
                                           options})

  /// Flushes, and then ends the stream. Pending receives and calls, and later sends, fail with
  /// `endpoint_closed`. For the endpoint of a rank, see `Communicator::async_connect`.
  /// - Completes with `(error_code)` when the peer's Halyard has acknowledged all that was sent.
  /// - Lifetimes: it borrows no memory.
  /// - Cancellation: `terminal` and `partial`. The endpoint is aborted, as by `abort`.
  /// - Errors: the connection errors of `Endpoint`. Without a timeout, `timed_out` if the peer
  ///   keeps polling but takes nothing for `Settings::peer_timeout`; the messages that it has not
  ///   asked for are then withdrawn.
  HALYARD_OPERATION(async_close, void, close, (),
                    detail::WaitDescriptor{state_.get(), detail::WaitDescriptor::For::close,
                                           options})

  /// Waits until the connection has ended. After the peer has closed or died, the messages that had
  /// arrived can still be received.
  /// - Completes with `(error_code)`, which is success if either side closed in good order.
  /// - Lifetimes: it borrows no memory.
  /// - Cancellation: all types. Only the wait ends.
  /// - Errors: the connection errors of `Endpoint`, except `peer_closed`.
  HALYARD_OPERATION(async_wait_closed, void, wait_closed, (),
                    detail::WaitDescriptor{state_.get(), detail::WaitDescriptor::For::end, options})

  /// Ends the connection at once. Pending operations complete with `operation_aborted`, and the
  /// peer's with `peer_lost`.
  void abort();

  /// Whether new messages can be sent.
  [[nodiscard]] bool is_open() const;
  [[nodiscard]] EndpointId id() const;
  [[nodiscard]] std::string peer_address() const;
  /// For an accepted endpoint, the `NamedKey::identity` of the key that the client proved. Empty
  /// otherwise, and for a listener with no named keys.
  [[nodiscard]] std::string peer_identity() const;
  [[nodiscard]] Transport transport() const;
  [[nodiscard]] DevicePath device_path() const;
  [[nodiscard]] Counters counters() const;

  /// One line of diagnostics: the peer, the link, what is authenticated and encrypted, the path of
  /// device memory and, where they apply, why no faster link is used and what broke the connection.
  [[nodiscard]] std::string describe() const;

  [[nodiscard]] executor_type get_executor() const;

  /// False for an empty handle.
  explicit operator bool() const { return state_ != nullptr; }

 private:
  friend detail::HandleAccess;

  std::shared_ptr<detail::Object> state_;
};

}  // namespace halyard
