#pragma once

#include <cstdint>
#include <halyard/messaging/detail/launch.hpp>
#include <halyard/messaging/endpoint.hpp>
#include <memory>
#include <string>

namespace halyard {

/// Takes connections on a TCP port; see `Worker::listen`. Accepted endpoints outlive it.
class HALYARD_API Listener {
 public:
  using executor_type = asio::any_io_executor;

  /// An empty handle.
  Listener() = default;
  Listener(Listener&&) noexcept = default;
  Listener& operator=(Listener&&) noexcept = default;
  ~Listener() = default;

  /// Completes with `(error_code, Endpoint)` for the next client.
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_accept(const Options& options, Token&& token = {}) {
    return detail::launch<Token>(detail::AcceptRequest{state_.get(), options}, token);
  }
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_accept(Token&& token = {}) {
    return detail::launch<Token>(detail::AcceptRequest{state_.get(), {}}, token);
  }
  Endpoint accept(const Options& options = {});
  Endpoint accept(const Options& options, error_code& error);
  Endpoint accept(error_code& error);

  /// Frees the port, drops unaccepted clients and aborts pending accepts, as the destructor does.
  void close();

  /// What it is bound to, such as "127.0.0.1:7000", with the port that the system chose for port 0.
  [[nodiscard]] std::string address() const;
  [[nodiscard]] std::uint16_t port() const;

  [[nodiscard]] executor_type get_executor() const;

  /// False for an empty handle.
  explicit operator bool() const { return state_ != nullptr; }

 private:
  friend detail::Access;

  std::shared_ptr<detail::Object> state_;
};

}  // namespace halyard
