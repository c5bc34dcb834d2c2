#pragma once

#include <functional>
#include <halyard/core/metrics.hpp>
#include <halyard/messaging/detail/after.hpp>
#include <halyard/messaging/detail/operation.hpp>
#include <halyard/messaging/endpoint.hpp>
#include <halyard/messaging/listener.hpp>
#include <halyard/messaging/runtime.hpp>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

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
  /// Throws `bad_address`, `bad_setting` for invalid options, or a system error such as
  /// `address_in_use`.
  [[nodiscard]] Listener listen(std::string_view address, const ListenOptions& options = {});
  [[nodiscard]] Listener listen(std::string_view address, const ListenOptions& options,
                                error_code& error);
  [[nodiscard]] Listener listen(std::string_view address, error_code& error);

  /// Listens at the port of another worker's listener, with its options and keys. Each new client
  /// goes to the worker that has the fewest, unless that one is not polled. The port stays open
  /// while any of its listeners does. Throws `listener_closed` if none does.
  [[nodiscard]] Listener listen(const Listener& other);

  /// Ends this worker's service in good order. Its listeners take no new client. The clients that
  /// they have accepted are told, and their further calls fail with `draining`. Each connection is
  /// closed once its calls are answered and its sends have ended. Afterwards, until the next
  /// `listen`, handlers do not keep the executor running, and a receive from any peer that finds no
  /// message fails with `draining`. The argument is a timeout, which may be left out.
  /// - Completes with `(error_code)`.
  /// - Lifetimes: it borrows no memory. The blocking form needs another thread to run the handlers.
  /// - Cancellation: `terminal` and `partial`. The remaining connections are closed within 100 ms.
  /// - Errors: `timed_out`, with the same effect.
  HALYARD_OPERATION_WITH(Timeout, async_drain, void, drain, (),
                         detail::DrainDescriptor{state_.get(), options})

  /// Connects to a listener at `host:port`, `tcp://host:port` or `[IPv6]:port`. Without a timeout,
  /// `Settings::connect_timeout` applies.
  /// - Completes with `(error_code, Endpoint)`.
  /// - Lifetimes: `address` is copied.
  /// - Cancellation: all types. It ends at once. The listener may see a client that disconnects.
  /// - Errors: `bad_address`; `host_not_found`, `connection_refused` and other system errors; from
  ///   the handshake, `wrong_key`, `bad_key`, `connection_denied`, `overloaded`,
  ///   `version_mismatch`, `protocol_violation`, `transport_failure` or `peer_lost`.
  HALYARD_OPERATION_WITH(ConnectOptions, async_connect, Endpoint, connect,
                         (std::string_view address),
                         detail::ConnectDescriptor{state_.get(), std::string{address}, options})

  /// Receives the next message with this id from any peer into `pieces`, which need not be split as
  /// the sender's were. If a peer closes or dies, it keeps waiting for the others.
  /// - Completes with `(error_code, MessageInfo)`.
  /// - Lifetimes: the memory of `pieces` must stay valid until completion.
  /// - Cancellation: all types. It consumes no message, even if it had already succeeded and only
  ///   its handler had not run. The pieces may have been written to. After a timeout, a payload
  ///   that is moving runs on as in `Endpoint::async_send_data`.
  /// - Errors: `buffer_too_small`, after which the info describes the message and it can still be
  ///   received; `too_many_pieces`; `invalid_piece`; `messages_dropped`, once, if messages with
  ///   this id from departed clients were dropped; rarely `withdrawn`, if the sender cancels after
  ///   part of the payload was written.
  HALYARD_OPERATION(async_receive_data, MessageInfo, receive_data,
                    (MessageId id, MutablePieces pieces),
                    detail::ReceiveDataDescriptor{state_.get(), detail::From::any_endpoint, id,
                                                  std::move(pieces), options})

  /// Takes the next message with this id from any peer, leaving its payload to be fetched. If a
  /// peer closes or dies, it keeps waiting for the others.
  /// - Completes with `(error_code, Message)`.
  /// - Lifetimes: it borrows no memory.
  /// - Cancellation: all types. It consumes no message, even if it had already succeeded and only
  ///   its handler had not run.
  /// - Errors: `messages_dropped`, once, if messages with this id from departed clients were
  ///   dropped.
  HALYARD_OPERATION(async_receive, Message, receive, (MessageId id),
                    detail::ReceiveDescriptor{state_.get(), detail::From::any_endpoint, id,
                                              options})

  /// Waits until `event` has happened, while the worker runs on.
  /// - Completes with `(error_code)`.
  /// - Lifetimes: the handle is copied. A CUDA event given to `Event::wrap` must stay valid until
  ///   completion.
  /// - Cancellation: all types. Only the wait ends; the device's work goes on.
  /// - Errors: `device_failure`.
  HALYARD_OPERATION(async_wait, void, wait, (const Event& event),
                    detail::DeviceWaitDescriptor{state_.get(), event, options})

  /// Waits until `queue` has done the work that it holds when the wait starts.
  /// - Completes with `(error_code)`.
  /// - Lifetimes: the handle is copied. A stream given to `Queue::wrap` must stay valid until
  ///   completion.
  /// - Cancellation: all types. Only the wait ends; the device's work goes on.
  /// - Errors: `device_failure`.
  HALYARD_OPERATION(async_wait, void, wait, (const Queue& queue),
                    detail::DeviceWaitDescriptor{state_.get(), queue, options})

  /// Waits for an `Event` or a `Queue` as `async_wait` does, and then starts the deferred
  /// `operation`. The operation's timeout, and its place among other sends or collectives, count
  /// from that start. The wait has no timeout, and there is no blocking form.
  /// - Completes with the signature of `operation`, which must begin with an `error_code`.
  /// - Lifetimes: whatever the wait and `operation` borrow must stay valid until completion. A
  ///   `Message` to fetch or answer, and the objects of a composed operation, must live until
  ///   `operation` has started.
  /// - Cancellation: all types during the wait, and `operation` then never starts. Afterwards, the
  ///   types that `operation` honours.
  /// - Errors: those of `operation`. It never starts after an error of `async_wait`, or if its
  ///   endpoint or communicator was destroyed during the wait, which gives `operation_aborted`.
  ///   A collective whose wait has failed ends the communicator's collectives on all ranks.
  template <detail::DeviceWork Work, class Operation, class Token = asio::deferred_t>
  auto async_after(const Work& work, Operation operation, Token&& token = {}) {
    return detail::after<Token>(async_wait(work), std::move(operation), token, get_executor());
  }

  /// Runs `handler` on the worker's executor for each message with this id that no receive takes,
  /// including those that have already arrived. It replaces the id's earlier handler, and keeps the
  /// executor running until it is cleared.
  void set_handler(MessageId id, std::function<void(Message)> handler);
  void clear_handler(MessageId id);
  /// The same for all ids that have no handler, and that no receive has asked for. An empty
  /// function clears it.
  void set_default_handler(std::function<void(Message)> handler);

  /// The endpoint that `MessageInfo::sender` names, or an empty handle if no handle to it is left.
  [[nodiscard]] Endpoint find_endpoint(EndpointId id) const;
  /// All endpoints whose connection has not ended, oldest first.
  [[nodiscard]] std::vector<Endpoint> endpoints() const;
  [[nodiscard]] WorkerCounters counters() const;
  /// The counters in detail, and the latencies of calls; see `prometheus_text`.
  [[nodiscard]] Metrics metrics() const;

  [[nodiscard]] executor_type get_executor() const;

 private:
  friend detail::HandleAccess;

  std::shared_ptr<detail::Object> state_;
};

}  // namespace halyard
