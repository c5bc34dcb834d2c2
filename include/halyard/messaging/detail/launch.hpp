#pragma once

#include <boost/asio/append.hpp>
#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/system_executor.hpp>
#include <concepts>
#include <halyard/core/detail/block.hpp>
#include <halyard/core/version.hpp>
#include <halyard/messaging/detail/claim.hpp>
#include <halyard/messaging/detail/descriptors.hpp>
#include <memory>
#include <type_traits>
#include <utility>

// Adapts Asio's completion tokens to the library's requests.
namespace halyard::detail {

template <class T>
inline constexpr bool kIsOptions = std::convertible_to<T, Timeout> || requires {
  requires std::same_as<decltype(T::timeout), Timeout>;
};

/// Keeps an options argument from being mistaken for a completion token.
template <class T>
concept CompletionToken = !kIsOptions<std::decay_t<T>>;

/// The request of a handler on the worker's executor, which the progress loop calls directly.
template <class Handler, class Result>
struct HandlerRequest final : RequestOf<Result>, Cached {
  explicit HandlerRequest(Handler&& user_handler) : handler{std::move(user_handler)} {
    this->consume = consume_handler;
    this->waiter = Request::Waiter::handler;
  }

  static void consume_handler(Request& request, Request::Action action) {
    const std::unique_ptr<HandlerRequest> self{static_cast<HandlerRequest*>(&request)};
    if (action == Request::Action::destroy) return;
    if (self->ticket != 0) asio::get_associated_cancellation_slot(self->handler).clear();
    if constexpr (std::is_void_v<Result>) {
      std::move(self->handler)(self->error);
    } else {
      std::move(self->handler)(self->error, std::move(self->result));
    }
  }

  Handler handler;
};

/// Passes the results on to a handler that has an executor of its own.
template <class Handler>
class Relay {
 public:
  explicit Relay(Handler&& handler)
      : work_{asio::get_associated_executor(handler)}, handler_{std::move(handler)} {}

  template <class... Results>
  void operator()(Results&&... results) {
    asio::dispatch(work_.get_executor(),
                   asio::append(std::move(handler_), std::forward<Results>(results)...));
  }

 private:
  asio::executor_work_guard<asio::associated_executor_t<Handler>> work_;
  Handler handler_;
};

/// Cancels a request from its handler's cancellation slot.
class CancellationHandler {
 public:
  CancellationHandler(Object& target, Request& request, asio::cancellation_type honoured,
                      std::weak_ptr<Claim> claim = {})
      : canceller_{target, request}, honoured_{honoured}, claim_{std::move(claim)} {}

  void operator()(asio::cancellation_type type) const {
    if ((type & honoured_) == asio::cancellation_type::none) return;
    if (const auto claim = claim_.lock()) claim->is_cancelled = true;
    canceller_.cancel();
  }

 private:
  Canceller canceller_;
  asio::cancellation_type honoured_;
  std::weak_ptr<Claim> claim_;
};

/// A token that starts nothing, but learns which object a deferred operation is for.
struct AskForTarget {
  template <class... Results>
  void operator()(Results&&... /*results*/) const {}

  Object** target;
};

/// A token that starts nothing, and says why to the ranks that would wait for the operation.
struct Abandon {
  template <class... Results>
  void operator()(Results&&... /*results*/) const {}

  error_code cause;
};

template <class T>
concept StartsOperation =
    !std::same_as<std::decay_t<T>, AskForTarget> && !std::same_as<std::decay_t<T>, Abandon>;

template <class Descriptor>
class Initiation {
  using Result = typename Descriptor::Result;

 public:
  using executor_type = asio::any_io_executor;

  explicit Initiation(Object& target) : target_{&target} {}

  [[nodiscard]] executor_type get_executor() const noexcept { return target_->executor; }

  void operator()(AskForTarget question, const Descriptor& /*descriptor*/) const {
    *question.target = target_;
  }

  void operator()([[maybe_unused]] Abandon abandon, const Descriptor& /*descriptor*/) const {
    if constexpr (requires { Descriptor::kIsCollective; })
      abandon_collectives(*target_, abandon.cause);
  }

  template <StartsOperation Handler>
  void operator()(Handler&& handler, Descriptor&& descriptor) const {
    auto slot = asio::get_associated_cancellation_slot(handler);
    if constexpr (requires { Descriptor::kCanGiveBack; }) {
      if (slot.is_connected())
        return start_with_claim(owned(std::forward<Handler>(handler)), slot, descriptor);
    }
    RequestOf<Result>& request = wrap(owned(std::forward<Handler>(handler)));

    if (slot.is_connected()) {
      slot.template emplace<CancellationHandler>(*target_, request, honoured_for(descriptor));
    }
    start(descriptor, request);
  }

  template <StartsOperation Handler>
  void operator()(Handler&& handler, const Descriptor& descriptor) const {
    (*this)(std::forward<Handler>(handler), Descriptor{descriptor});
  }

 private:
  template <class Handler, class Slot>
  [[gnu::noinline]] void start_with_claim(Handler&& handler, Slot slot,
                                          Descriptor& descriptor) const {
    auto claim = std::allocate_shared<Claim>(BlockAllocator<Claim>{});
    std::weak_ptr<Claim> watch = claim;
    Claim* const address = claim.get();
    RequestOf<Result>& request =
        wrap(Claimant<Handler>{std::forward<Handler>(handler), std::move(claim)});
    request.claim = address;
    slot.template emplace<CancellationHandler>(*target_, request, honoured_for(descriptor),
                                               std::move(watch));
    start(descriptor, request);
  }

  // Copies an lvalue, and passes an rvalue on without moving it.
  template <class Handler>
  static decltype(auto) owned(Handler&& handler) {
    if constexpr (std::same_as<Handler, std::decay_t<Handler>>) {
      return std::forward<Handler>(handler);
    } else {
      return std::decay_t<Handler>{handler};
    }
  }

  template <class Handler>
  RequestOf<Result>& wrap(Handler&& handler) const {
    using Own = asio::associated_executor_t<Handler>;
    if constexpr (!std::same_as<asio::associated_executor_t<Handler, asio::any_io_executor>,
                                asio::any_io_executor> ||
                  std::same_as<Own, asio::any_io_executor>) {
      if (!is_the_workers(asio::get_associated_executor(handler))) {
        return *new HandlerRequest<Relay<Handler>, Result>{
            Relay<Handler>{std::forward<Handler>(handler)}};
      }
    }
    return *new HandlerRequest<Handler, Result>{std::forward<Handler>(handler)};
  }

  template <class Executor>
  [[nodiscard]] bool is_the_workers(const Executor& executor) const {
    if constexpr (std::same_as<Executor, asio::any_io_executor>) {
      return executor == target_->executor;
    } else {
      return target_->executor.target_type() == typeid(Executor) &&
             *target_->executor.template target<Executor>() == executor;
    }
  }

  // Total cancellation promises no side effects, so operations that may have had one ignore it.
  static bool has_effects([[maybe_unused]] const Descriptor& descriptor) {
    if constexpr (std::same_as<Descriptor, WaitDescriptor>) {
      return descriptor.what == WaitDescriptor::For::close;
    }
    return requires { Descriptor::kHasEffects; };
  }

  static asio::cancellation_type honoured_for(const Descriptor& descriptor) {
    using Type = asio::cancellation_type;
    return has_effects(descriptor) ? Type::terminal | Type::partial : Type::all;
  }

  Object* target_;
};

template <class Result>
struct SignatureOf {
  using type = void(error_code, Result);
};

template <>
struct SignatureOf<void> {
  using type = void(error_code);
};

// Inlined, so that the descriptor is built in place instead of being copied through memory.
template <class Token, class Descriptor>
[[gnu::always_inline]] inline auto launch(Descriptor&& descriptor,
                                          std::type_identity_t<Token>& token) {
  if (descriptor.target == nullptr) [[unlikely]]
    throw_empty_handle();
  return asio::async_initiate<Token, typename SignatureOf<typename Descriptor::Result>::type>(
      Initiation<Descriptor>{*descriptor.target}, token, std::forward<Descriptor>(descriptor));
}

}  // namespace halyard::detail
