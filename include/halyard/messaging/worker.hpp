#pragma once

#include <functional>
#include <halyard/core/counters.hpp>
#include <halyard/messaging/detail/after.hpp>
#include <halyard/messaging/detail/launch.hpp>
#include <halyard/messaging/endpoint.hpp>
#include <halyard/messaging/listener.hpp>
#include <halyard/messaging/runtime.hpp>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace halyard {

/// Drives connections on an Asio executor. It polls while there is traffic and sleeps otherwise.
/// Destroying it ends its endpoints and listeners, aborts what is pending, and waits until no
/// completed send can be lost.
class HALYARD_API Worker {
 public:
  using executor_type = asio::any_io_executor;

  Worker(const Runtime& runtime, const executor_type& executor);
  Worker(Worker&&) noexcept = default;
  Worker& operator=(Worker&&) noexcept = default;
  ~Worker() = default;

  /// Listens at `host:port`. Port 0 picks a free port, and `*:port` or `:port` all interfaces.
  [[nodiscard]] Listener listen(std::string_view address, const ListenOptions& options = {});
  [[nodiscard]] Listener listen(std::string_view address, const ListenOptions& options,
                                error_code& error);
  [[nodiscard]] Listener listen(std::string_view address, error_code& error);

  /// Connects to a listener at `host:port`, `tcp://host:port` or `[IPv6]:port`. Completes with
  /// `(error_code, Endpoint)`. With no timeout given, `Settings::connect_timeout` applies.
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_connect(std::string_view address, const Options& options, Token&& token = {}) {
    return detail::launch<Token>(
        detail::ConnectRequest{state_.get(), std::string{address}, options}, token);
  }
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_connect(std::string_view address, Token&& token = {}) {
    return detail::launch<Token>(detail::ConnectRequest{state_.get(), std::string{address}, {}},
                                 token);
  }
  Endpoint connect(std::string_view address, const Options& options = {});
  Endpoint connect(std::string_view address, const Options& options, error_code& error);
  Endpoint connect(std::string_view address, error_code& error);

  /// Receives the next message with this id from any peer into `pieces`, however the
  /// sender split it. Completes with `(error_code, MessageInfo)`. After `buffer_too_small` the
  /// info describes the message, which is still there to receive.
  template <detail::CompletionToken Token = asio::deferred_t>
  [[gnu::always_inline]] auto async_receive_data(MessageId id, MutablePieces pieces,
                                                 const Options& options, Token&& token = {}) {
    return detail::launch<Token>(
        detail::ReceiveDataRequest{state_.get(), detail::From::any_endpoint, id, std::move(pieces),
                                   options},
        token);
  }
  template <detail::CompletionToken Token = asio::deferred_t>
  [[gnu::always_inline]] auto async_receive_data(MessageId id, MutablePieces pieces,
                                                 Token&& token = {}) {
    return detail::launch<Token>(
        detail::ReceiveDataRequest{
            state_.get(), detail::From::any_endpoint, id, std::move(pieces), {}},
        token);
  }
  MessageInfo receive_data(MessageId id, MutablePieces pieces, const Options& options = {});
  MessageInfo receive_data(MessageId id, MutablePieces pieces, const Options& options,
                           error_code& error);
  MessageInfo receive_data(MessageId id, MutablePieces pieces, error_code& error);

  /// Takes the next message with this id from any peer, leaving its payload to be fetched.
  /// Completes with `(error_code, Message)`.
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_receive(MessageId id, const Options& options, Token&& token = {}) {
    return detail::launch<Token>(
        detail::ReceiveRequest{state_.get(), detail::From::any_endpoint, id, options}, token);
  }
  template <detail::CompletionToken Token = asio::deferred_t>
  auto async_receive(MessageId id, Token&& token = {}) {
    return detail::launch<Token>(
        detail::ReceiveRequest{state_.get(), detail::From::any_endpoint, id, {}}, token);
  }
  Message receive(MessageId id, const Options& options = {});
  Message receive(MessageId id, const Options& options, error_code& error);
  Message receive(MessageId id, error_code& error);

  /// Completes with `(error_code)` when an `Event` has happened, or a `Queue` has done the work
  /// that it has when the wait starts. Cancelling it ends only the wait.
  template <detail::DeviceWork Work, detail::CompletionToken Token = asio::deferred_t>
  auto async_wait(const Work& work, const Options& options, Token&& token = {}) {
    return detail::launch<Token>(detail::DeviceWaitRequest{state_.get(), work, options}, token);
  }
  template <detail::DeviceWork Work, detail::CompletionToken Token = asio::deferred_t>
  auto async_wait(const Work& work, Token&& token = {}) {
    return async_wait(work, Options{}, std::forward<Token>(token));
  }
  template <detail::DeviceWork Work>
  void wait(const Work& work, const Options& options = {}) {
    detail::run(detail::DeviceWaitRequest{state_.get(), work, options}, nullptr);
  }
  template <detail::DeviceWork Work>
  void wait(const Work& work, const Options& options, error_code& error) {
    detail::run(detail::DeviceWaitRequest{state_.get(), work, options}, &error);
  }
  template <detail::DeviceWork Work>
  void wait(const Work& work, error_code& error) {
    wait(work, {}, error);
  }

  /// Waits as `async_wait` does, then starts a deferred operation, and completes as that does. Its
  /// timeout and its place among other sends or collectives count from then. It never starts if the
  /// wait fails, or if its endpoint or communicator has gone. A `Message`, and the objects of an
  /// operation that is composed of others, must be kept until then.
  template <detail::DeviceWork Work, class Operation, class Token = asio::deferred_t>
  auto async_after(const Work& work, Operation operation, Token&& token = {}) {
    return detail::after<Token>(async_wait(work), std::move(operation), token, get_executor());
  }

  /// Runs `handler` on the worker's executor for each message with this id that no receive takes,
  /// also for those already here. It replaces the id's earlier handler, and counts as pending
  /// work until it is cleared.
  void set_handler(MessageId id, std::function<void(Message)> handler);
  void clear_handler(MessageId id);

  /// The endpoint that `MessageInfo::sender` names, or an empty handle if it has been let go.
  [[nodiscard]] Endpoint find_endpoint(EndpointId id) const;
  [[nodiscard]] WorkerCounters counters() const;

  [[nodiscard]] executor_type get_executor() const;

 private:
  friend detail::Access;

  std::shared_ptr<detail::Object> state_;
};

}  // namespace halyard
