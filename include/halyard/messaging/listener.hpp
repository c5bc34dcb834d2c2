#pragma once

#include <cstdint>
#include <halyard/messaging/detail/operation.hpp>
#include <halyard/messaging/endpoint.hpp>
#include <memory>
#include <string>
#include <vector>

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

  /// Accepts the next client.
  /// - Completes with `(error_code, Endpoint)`.
  /// - Lifetimes: closing or destroying the listener aborts the accept.
  /// - Cancellation: all types. The client stays for the next accept, even if this one had already
  ///   succeeded and only its handler had not run.
  /// - Errors: `listener_closed` if it starts after `close`; `bad_argument` if the listener has
  ///   `ListenOptions::keeps_clients`. A client whose handshake fails is dropped with no error.
  HALYARD_OPERATION(async_accept, Endpoint, accept, (),
                    detail::AcceptDescriptor{state_.get(), options})

  /// Replaces `ListenOptions::keys` for the port's new clients. Those that are connected stay.
  /// Throws `bad_setting` if one key has two identities.
  void set_keys(const std::vector<NamedKey>& keys);

  /// Drops unaccepted clients, aborts pending accepts, and frees the port unless another worker
  /// shares it. The destructor does the same.
  void close();

  /// The bound address, such as "127.0.0.1:7000". If port 0 was asked for, it has the real port.
  [[nodiscard]] std::string address() const;
  [[nodiscard]] std::uint16_t port() const;

  [[nodiscard]] executor_type get_executor() const;

  /// False for an empty handle.
  explicit operator bool() const { return state_ != nullptr; }

 private:
  friend detail::HandleAccess;

  std::shared_ptr<detail::Object> state_;
};

}  // namespace halyard
