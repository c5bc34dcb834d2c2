#pragma once

#include <halyard/messaging/worker.hpp>
#include <memory>
#include <string_view>
#include <utility>

namespace halyard {

/// Calls the server at one address. It connects when it is first needed, waits for a server that is
/// not up, and connects again after a loss or a drain. Copies share the connection. When the last
/// is destroyed, the operations that wait for a server are aborted, and the others run on.
class HALYARD_API Client {
 public:
  using executor_type = asio::any_io_executor;

  /// An empty handle.
  Client() = default;
  /// `options.timeout`, or else `Settings::connect_timeout`, is how long an operation with no
  /// timeout of its own waits for a server.
  Client(Worker& worker, std::string_view address, const ConnectOptions& options = {});

  /// As `Endpoint::async_call`. If the connection ends or drains, a call that has not run goes
  /// again on the next one, and so may be overtaken. A call that may have run is never repeated.
  /// The timeout covers it all.
  /// - Completes with `(error_code, Message)`.
  /// - Lifetimes: as for `Endpoint::async_call`.
  /// - Cancellation: `terminal` and `partial`.
  /// - Errors: those of `Endpoint::async_call` and of `async_connect`; `bad_argument` for a
  ///   `queue`.
  HALYARD_OPERATION_WITH(SendOptions, async_call, Message, call, (MessageId id, ConstPieces pieces),
                         detail::ClientCallDescriptor{
                             {state_.get(), id, std::move(pieces), options}})

  /// Gives the present connection, for messages and regions. It makes one if there is none.
  /// - Completes with `(error_code, Endpoint)`.
  /// - Lifetimes: it borrows no memory.
  /// - Cancellation: all types.
  /// - Errors: `timed_out` if no server came; an error of `Worker::async_connect` that waiting does
  ///   not mend, such as `wrong_key`.
  HALYARD_OPERATION(async_connect, Endpoint, connect, (),
                    detail::ClientConnectDescriptor{state_.get(), options})

  [[nodiscard]] executor_type get_executor() const;

  /// False for an empty handle.
  explicit operator bool() const { return state_ != nullptr; }

 private:
  std::shared_ptr<detail::Object> state_;
};

}  // namespace halyard
