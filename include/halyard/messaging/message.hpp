#pragma once

#include <halyard/messaging/detail/launch.hpp>
#include <halyard/protocol/message_info.hpp>
#include <memory>
#include <utility>

namespace halyard {

namespace detail {
struct Access;
}

/// A received message whose payload is still to be fetched. Dropping it unfetched fails a
/// rendezvous send with `rejected`, and dropping a call unanswered fails it with `no_reply`.
/// A fetch or reply that has started runs on without the object, as long as the endpoint does.
class HALYARD_API Message : public MessageInfo {
 public:
  /// An empty handle.
  Message() = default;
  Message(Message&& other) noexcept = default;
  Message& operator=(Message&& other) noexcept;
  ~Message() {
    if (endpoint_ != nullptr) release();
  }

  /// Moves the payload into `pieces`, however the sender split it. Completes with `(error_code)`.
  /// After `buffer_too_small` it can be tried again.
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_fetch(MutablePieces pieces, const Options& options, Token&& token = {}) {
    return detail::launch<Token>(
        detail::FetchRequest{target(), envelope_, std::move(pieces), options}, token);
  }
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_fetch(MutablePieces pieces, Token&& token = {}) {
    return detail::launch<Token>(detail::FetchRequest{target(), envelope_, std::move(pieces), {}},
                                 token);
  }
  void fetch(MutablePieces pieces, const Options& options = {});
  void fetch(MutablePieces pieces, const Options& options, error_code& error);
  void fetch(MutablePieces pieces, error_code& error);

  /// Answers a call, once. Fetch first: a reply releases the caller's pieces.
  /// Completes with `(error_code)`, as a send does.
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_reply(ConstPieces pieces, const SendOptions& options, Token&& token = {}) {
    return detail::launch<Token>(
        detail::ReplyRequest{target(), envelope_, std::move(pieces), options}, token);
  }
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_reply(ConstPieces pieces, Token&& token = {}) {
    return detail::launch<Token>(detail::ReplyRequest{target(), envelope_, std::move(pieces), {}},
                                 token);
  }
  void reply(ConstPieces pieces, const SendOptions& options = {});
  void reply(ConstPieces pieces, const SendOptions& options, error_code& error);
  void reply(ConstPieces pieces, error_code& error);

  /// Whether the sender waits for a reply.
  [[nodiscard]] bool is_call() const { return is_call_; }

  /// The connection that the message came over.
  [[nodiscard]] Endpoint endpoint() const;

  /// False for an empty handle.
  explicit operator bool() const { return endpoint_ != nullptr; }

 private:
  friend detail::Access;

  [[nodiscard]] detail::Object* target() const { return endpoint_.get(); }
  void release() noexcept;

  std::shared_ptr<detail::Object> endpoint_;
  protocol::Envelope* envelope_ = nullptr;
  bool is_call_ = false;
};

}  // namespace halyard
