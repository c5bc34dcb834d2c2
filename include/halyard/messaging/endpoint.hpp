#pragma once

#include <halyard/core/counters.hpp>
#include <halyard/core/transport.hpp>
#include <halyard/messaging/detail/launch.hpp>
#include <halyard/messaging/message.hpp>
#include <memory>
#include <string>
#include <utility>

namespace halyard {

/// A connection to one peer. Copies are handles to the same connection, and so is each `Message`
/// from it. When the last one goes, pending operations are aborted and the peer sees the end of the
/// stream; only `close` tells whether everything arrived.
class HALYARD_API Endpoint {
 public:
  using executor_type = asio::any_io_executor;

  /// An empty handle.
  Endpoint() = default;

  /// Sends a message. Completes with `(error_code)` when the pieces are free again, which under
  /// rendezvous is only after the receiver has asked for them.
  template <detail::CompletionToken Token = asio::deferred_t>
  [[gnu::always_inline]] auto async_send_data(MessageId id, ConstPieces pieces,
                                              const SendOptions& options, Token&& token = {}) {
    return detail::launch<Token>(detail::SendRequest{state_.get(), id, std::move(pieces), options},
                                 token);
  }
  template <detail::CompletionToken Token = asio::deferred_t>
  [[gnu::always_inline]] auto async_send_data(MessageId id, ConstPieces pieces,
                                              Token&& token = {}) {
    return detail::launch<Token>(detail::SendRequest{state_.get(), id, std::move(pieces), {}},
                                 token);
  }
  void send_data(MessageId id, ConstPieces pieces, const SendOptions& options = {});
  void send_data(MessageId id, ConstPieces pieces, const SendOptions& options, error_code& error);
  void send_data(MessageId id, ConstPieces pieces, error_code& error);

  /// Receives the next message with this id from this peer into `pieces`, however the
  /// sender split it. Completes with `(error_code, MessageInfo)`. After `buffer_too_small` the
  /// info describes the message, which is still there to receive.
  template <detail::CompletionToken Token = asio::deferred_t>
  [[gnu::always_inline]] auto async_receive_data(MessageId id, MutablePieces pieces,
                                                 const Options& options, Token&& token = {}) {
    return detail::launch<Token>(
        detail::ReceiveDataRequest{state_.get(), detail::From::this_endpoint, id, std::move(pieces),
                                   options},
        token);
  }
  template <detail::CompletionToken Token = asio::deferred_t>
  [[gnu::always_inline]] auto async_receive_data(MessageId id, MutablePieces pieces,
                                                 Token&& token = {}) {
    return detail::launch<Token>(
        detail::ReceiveDataRequest{
            state_.get(), detail::From::this_endpoint, id, std::move(pieces), {}},
        token);
  }
  MessageInfo receive_data(MessageId id, MutablePieces pieces, const Options& options = {});
  MessageInfo receive_data(MessageId id, MutablePieces pieces, const Options& options,
                           error_code& error);
  MessageInfo receive_data(MessageId id, MutablePieces pieces, error_code& error);

  /// Takes the next message with this id from this peer, leaving its payload to be fetched.
  /// Completes with `(error_code, Message)`.
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_receive(MessageId id, const Options& options, Token&& token = {}) {
    return detail::launch<Token>(
        detail::ReceiveRequest{state_.get(), detail::From::this_endpoint, id, options}, token);
  }
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_receive(MessageId id, Token&& token = {}) {
    return detail::launch<Token>(
        detail::ReceiveRequest{state_.get(), detail::From::this_endpoint, id, {}}, token);
  }
  Message receive(MessageId id, const Options& options = {});
  Message receive(MessageId id, const Options& options, error_code& error);
  Message receive(MessageId id, error_code& error);

  /// Sends a message that the receiver answers with `Message::async_reply`.
  /// Completes with `(error_code, Message)`: the reply, still to be fetched.
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_call(MessageId id, ConstPieces pieces, const SendOptions& options,
                  Token&& token = {}) {
    return detail::launch<Token>(detail::CallRequest{state_.get(), id, std::move(pieces), options},
                                 token);
  }
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_call(MessageId id, ConstPieces pieces, Token&& token = {}) {
    return detail::launch<Token>(detail::CallRequest{state_.get(), id, std::move(pieces), {}},
                                 token);
  }
  Message call(MessageId id, ConstPieces pieces, const SendOptions& options = {});
  Message call(MessageId id, ConstPieces pieces, const SendOptions& options, error_code& error);
  Message call(MessageId id, ConstPieces pieces, error_code& error);

  /// Completes with `(error_code)` when every earlier send has completed and the peer's Halyard has
  /// acknowledged it.
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_flush(const Options& options, Token&& token = {}) {
    return detail::launch<Token>(
        detail::WaitRequest{state_.get(), detail::WaitRequest::For::flush, options}, token);
  }
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_flush(Token&& token = {}) {
    return detail::launch<Token>(
        detail::WaitRequest{state_.get(), detail::WaitRequest::For::flush, {}}, token);
  }
  void flush(const Options& options = {});
  void flush(const Options& options, error_code& error);
  void flush(error_code& error);

  /// Stops receiving, lets earlier sends finish, and ends the stream. Completes with `(error_code)`
  /// when the peer's Halyard has acknowledged all that was sent. If it is cancelled or times out,
  /// the endpoint is aborted.
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_close(const Options& options, Token&& token = {}) {
    return detail::launch<Token>(
        detail::WaitRequest{state_.get(), detail::WaitRequest::For::close, options}, token);
  }
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_close(Token&& token = {}) {
    return detail::launch<Token>(
        detail::WaitRequest{state_.get(), detail::WaitRequest::For::close, {}}, token);
  }
  void close(const Options& options = {});
  void close(const Options& options, error_code& error);
  void close(error_code& error);

  /// Completes with `(error_code)` when the connection has ended: with no error if either side
  /// closed it in good order. Messages that had arrived can still be received.
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_wait_closed(const Options& options, Token&& token = {}) {
    return detail::launch<Token>(
        detail::WaitRequest{state_.get(), detail::WaitRequest::For::end, options}, token);
  }
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_wait_closed(Token&& token = {}) {
    return detail::launch<Token>(
        detail::WaitRequest{state_.get(), detail::WaitRequest::For::end, {}}, token);
  }
  void wait_closed(const Options& options = {});
  void wait_closed(const Options& options, error_code& error);
  void wait_closed(error_code& error);

  /// Ends the connection at once. Pending operations complete with `operation_aborted`, and the
  /// peer's with `peer_lost`.
  void abort();

  /// Whether new messages can be sent.
  [[nodiscard]] bool is_open() const;
  [[nodiscard]] EndpointId id() const;
  [[nodiscard]] std::string peer_address() const;
  [[nodiscard]] Transport transport() const;
  [[nodiscard]] DevicePath device_path() const;
  [[nodiscard]] Counters counters() const;

  /// One line for people: the peer, UCX's transports and devices, why shared memory is not used
  /// if it is not, how device memory goes if there is a device, and what broke the connection if it
  /// is broken.
  [[nodiscard]] std::string describe() const;

  [[nodiscard]] executor_type get_executor() const;

  /// False for an empty handle.
  explicit operator bool() const { return state_ != nullptr; }

 private:
  friend detail::Access;

  std::shared_ptr<detail::Object> state_;
};

}  // namespace halyard
