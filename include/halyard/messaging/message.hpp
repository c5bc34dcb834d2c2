#pragma once

#include <halyard/messaging/detail/operation.hpp>
#include <halyard/protocol/message_info.hpp>
#include <memory>
#include <utility>

namespace halyard {

namespace detail {
struct HandleAccess;
}

/// A received message whose payload is still to be fetched. Destroying it unfetched fails a
/// rendezvous send or call with `rejected`. Destroying any other call unanswered fails that call
/// with `no_reply`.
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
  ///   `Endpoint::async_send_data`.
  /// - Errors: `buffer_too_small`, `too_many_pieces` or `invalid_piece`, after which it can be
  ///   tried again; `already_fetched`; `withdrawn` if the sender has cancelled; the connection
  ///   errors of `Endpoint`.
  HALYARD_OPERATION(async_fetch, void, fetch, (MutablePieces pieces),
                    detail::FetchDescriptor{target(), envelope_, std::move(pieces), options})

  /// Answers a call, once. The request can still be fetched afterwards, but under rendezvous the
  /// caller must then copy it or wait, so prefer to fetch first.
  /// - Completes with `(error_code)` when the pieces can be reused.
  /// - Lifetimes: the memory of `pieces` and `options.header` must stay valid and unchanged until
  ///   completion.
  /// - Cancellation: `terminal` and `partial`. A reply that is still queued is dropped, and the
  ///   call fails with `no_reply`. Otherwise it is cancelled as in `Endpoint::async_send_data`. The
  ///   call takes no second reply.
  /// - Errors: `not_a_call`; `already_replied`; those of `Endpoint::async_send_data`.
  HALYARD_OPERATION_WITH(SendOptions, async_reply, void, reply, (ConstPieces pieces),
                         detail::ReplyDescriptor{target(), envelope_, std::move(pieces), options})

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
  bool is_call_ = false;
};

}  // namespace halyard
