#pragma once

#include <chrono>
#include <halyard/core/call_status.hpp>
#include <halyard/messaging/detail/operation.hpp>
#include <halyard/protocol/message_info.hpp>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

namespace halyard {

namespace detail {
struct HandleAccess;
}

/// A received message whose payload is still to be fetched. Destroying it unfetched fails a
/// rendezvous send or call with `rejected`. Destroying any other call unanswered fails that call
/// with `no_reply`. Destroying the latest part of a stream cancels the rest of that stream.
///
/// The rules of `Endpoint` apply. A fetch or reply that has started does not need this object, but
/// does need some handle to the endpoint.
class HALYARD_API Message : public MessageInfo {
 public:
  /// An empty handle.
  Message() = default;
  Message(Message&& other) noexcept = default;
  Message& operator=(Message&& other) noexcept;
  ~Message() {
    if (endpoint_ != nullptr) release();
  }

  /// Copies the payload into `pieces`, which need not be split as the sender's were.
  /// - Completes with `(error_code)`.
  /// - Lifetimes: the memory of `pieces` must stay valid until completion.
  /// - Cancellation: all types. The pieces may hold a part of the payload, and all of it can be
  ///   fetched again. After a timeout, a payload that is moving runs on as in
  ///   `Endpoint::async_send_data`. For a reply, the call's timeout applies too.
  /// - Errors: `buffer_too_small`, `too_many_pieces` or `invalid_piece`, after which it can be
  ///   tried again; `already_fetched`; `withdrawn` if the sender has cancelled; the connection
  ///   errors of `Endpoint`.
  HALYARD_OPERATION(async_fetch, void, fetch, (MutablePieces pieces),
                    detail::FetchDescriptor{target(), envelope_, std::move(pieces), options})

  /// The payload of an eager message, which needs no fetch: all pieces in a row, in host memory. It
  /// is aligned to 8 bytes and valid as long as this object. Nothing under rendezvous.
  [[nodiscard]] std::optional<ConstView> payload() const;

  /// Answers a call, once, or ends its stream of parts in success. The request can still be fetched
  /// afterwards, but under rendezvous the caller must then copy it or wait, so prefer to fetch
  /// first.
  /// - Completes with `(error_code)` when the pieces can be reused.
  /// - Lifetimes: the memory of `pieces` and `options.header` must stay valid and unchanged until
  ///   completion.
  /// - Cancellation: `terminal` and `partial`. A reply that is still queued is dropped, and the
  ///   call fails with `no_reply`. Otherwise it is cancelled as in `Endpoint::async_send_data`. The
  ///   call takes no second reply. The call's deadline counts as a timeout too.
  /// - Errors: `not_a_call`; `already_replied`; those of `Endpoint::async_send_data`.
  HALYARD_OPERATION_WITH(SendOptions, async_reply, void, reply, (ConstPieces pieces),
                         detail::ReplyDescriptor{target(), envelope_, std::move(pieces), options})

  /// Sends a reply that more will follow. `async_reply` or `fail` must end the stream. It waits
  /// while the caller has 1 MiB of earlier parts that it has not taken.
  /// - Completes with `(error_code)` when the pieces can be reused.
  /// - Lifetimes: as for `async_reply`.
  /// - Cancellation: as for `async_reply`. If the part
  ///   had not left, the stream ends with `no_reply`, and its other waiting replies with
  ///   `withdrawn`.
  /// - Errors: `call_cancelled` if the caller has given up; those of `async_reply`.
  HALYARD_OPERATION_WITH(SendOptions, async_reply_part, void, reply_part, (ConstPieces pieces),
                         detail::ReplyDescriptor{target(), envelope_, std::move(pieces), options,
                                                 true})

  /// Answers a call with an error, behind any parts. It does not wait, and copies `text`, up to
  /// `limits::max_failure_text`. The caller withdraws a rendezvous request that is still unfetched.
  /// Throws `not_a_call`, `already_replied`, or `bad_argument` unless `status` is positive.
  void fail(CallStatus status, std::string_view text = {});

  /// Waits until the caller has given up, its deadline has passed, or the connection has ended.
  /// - Completes with `(error_code)`, which is success in those cases.
  /// - Lifetimes: it borrows no memory.
  /// - Cancellation: all types. Only the wait ends.
  /// - Errors: `operation_aborted` once the call is answered or destroyed; `not_a_call`.
  HALYARD_OPERATION(async_wait_cancelled, void, wait_cancelled, (),
                    detail::CancellationWaitDescriptor{target(), envelope_, options})

  /// Takes the reply that follows a part. The call's timeout applies too. Start the part's fetch
  /// first: a rendezvous payload is skipped otherwise, and its fetch fails with `withdrawn`.
  /// - Completes with `(error_code, Message)`, as `Endpoint::async_call` does.
  /// - Lifetimes: it borrows no memory.
  /// - Cancellation: `terminal` and `partial`. It cancels the stream.
  /// - Errors: the callee's `CallStatus`; `no_reply` if the callee drops the call or closes;
  ///   `bad_argument` unless this message `has_more`, or if the stream has ended or is being waited
  ///   for; the connection errors of `Endpoint`.
  HALYARD_OPERATION(async_next, Message, next, (),
                    detail::NextDescriptor{target(), envelope_, options})

  /// For a reply: whether it is a part, which `async_next` goes on from.
  [[nodiscard]] bool has_more() const { return has_more_; }

  /// For a call: whether `async_wait_cancelled` would succeed now. It reads what has arrived, so
  /// that a handler which computes can ask.
  [[nodiscard]] bool is_cancelled() const;

  /// For a call with a timeout: when that passes, on this process's clock.
  [[nodiscard]] std::optional<std::chrono::steady_clock::time_point> deadline() const {
    if (deadline_ == std::chrono::steady_clock::time_point::max()) return std::nullopt;
    return deadline_;
  }
  /// The time to the deadline, as the `timeout` for what is done on the call's behalf.
  [[nodiscard]] Timeout time_left() const;

  /// Whether the sender waits for a reply.
  [[nodiscard]] bool is_call() const { return is_call_; }

  /// The connection that the message came over.
  [[nodiscard]] Endpoint endpoint() const;

  /// False for an empty handle.
  explicit operator bool() const { return endpoint_ != nullptr; }

 private:
  friend detail::HandleAccess;

  [[nodiscard]] detail::Object* target() const { return endpoint_.get(); }
  void release() noexcept;

  std::shared_ptr<detail::Object> endpoint_;
  protocol::Envelope* envelope_ = nullptr;
  std::chrono::steady_clock::time_point deadline_ = std::chrono::steady_clock::time_point::max();
  bool is_call_ = false;
  bool has_more_ = false;
};

}  // namespace halyard
