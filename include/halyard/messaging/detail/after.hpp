#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/compose.hpp>
#include <boost/asio/error.hpp>
#include <concepts>
#include <halyard/core/error.hpp>
#include <halyard/memory/queue.hpp>
#include <halyard/messaging/detail/launch.hpp>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

// Starts one deferred operation when another has succeeded.
namespace halyard::detail {

template <class T>
concept DeviceWork = std::same_as<T, Event> || std::same_as<T, Queue>;

/// Tracks an operation's target. Empty unless the operation is one of Halyard's own.
using TargetWatch = std::optional<std::weak_ptr<Object>>;

template <class Operation>
TargetWatch watch_target(const Operation& /*operation*/) {
  return std::nullopt;
}

template <class Signature, class Descriptor>
TargetWatch watch_target(const asio::deferred_async_operation<Signature, Initiation<Descriptor>,
                                                              Descriptor>& operation) {
  Object* target = nullptr;
  auto copy = operation;
  std::move(copy)(AskForTarget{&target});
  return watch(*target);
}

template <class Operation>
void abandon(const Operation& /*operation*/, const error_code& /*cause*/) {}

template <class Signature, class Descriptor>
void abandon(
    asio::deferred_async_operation<Signature, Initiation<Descriptor>, Descriptor> operation,
    const error_code& cause) {
  std::move(operation)(Abandon{cause});
}

template <class Wait, class Operation, class Signature>
struct After;

template <class Wait, class Operation, class... Results>
struct After<Wait, Operation, void(error_code, Results...)> {
  template <class Self>
  void operator()(Self& self) {
    self.reset_cancellation_state(boost::asio::enable_total_cancellation());
    Wait first = std::move(wait);  // `self` owns this object, and is about to be moved.
    std::move(first)(std::move(self));
  }

  template <class Self, class... Given>
  void operator()(Self& self, error_code error, Given&&... results) {
    if (std::exchange(waited, true)) {
      if constexpr (sizeof...(Given) == sizeof...(Results)) {
        self.complete(error, std::forward<Given>(results)...);
      }
      return;
    }
    const std::shared_ptr<Object> alive = target ? target->lock() : nullptr;
    const bool is_gone = target && alive == nullptr;
    if (error && error != boost::asio::error::operation_aborted && !is_gone)
      detail::abandon(operation, error);
    if (!error && (is_gone || self.cancelled() != boost::asio::cancellation_type::none)) {
      error = boost::asio::error::operation_aborted;
    }
    if (error) return self.complete(error, Results{}...);
    Operation second = std::move(operation);
    std::move(second)(std::move(self));
  }

  Wait wait;
  TargetWatch target;
  Operation operation;
  bool waited = false;
};

template <class Token, class Wait, class Operation>
auto after(Wait wait, Operation operation, std::type_identity_t<Token>& token,
           const boost::asio::any_io_executor& executor) {
  using Signature = boost::asio::completion_signature_of_t<Operation>;
  return boost::asio::async_compose<Token, Signature>(
      After<Wait, Operation, Signature>{std::move(wait), watch_target(operation),
                                        std::move(operation)},
      token, executor);
}

}  // namespace halyard::detail
