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
#include <halyard/messaging/detail/requests.hpp>
#include <memory>
#include <type_traits>
#include <utility>

// Adapts Asio's completion tokens to the library's requests.
namespace halyard::detail {

template <class T>
inline constexpr bool kIsOptions = std::same_as<T, Options> || std::same_as<T, SendOptions>;

/// Keeps an options argument from being taken for the token that may stand in its place.
template <class T>
concept CompletionToken = !kIsOptions<std::decay_t<T>>;

/// A handler that runs on the worker's executor, and so straight from the progress loop.
template <class Handler, class Result>
struct HandlerCompletion final : CompletionOf<Result>, Cached {
  explicit HandlerCompletion(Handler&& user_handler) : handler{std::move(user_handler)} {
    this->consume = consume_handler;
  }

  static void consume_handler(Completion& completion, Completion::Action action) {
    const std::unique_ptr<HandlerCompletion> self{static_cast<HandlerCompletion*>(&completion)};
    if (action == Completion::Action::destroy) return;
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

/// Lives in the handler's cancellation slot.
class CancellationHandler {
 public:
  CancellationHandler(Object& target, Completion& completion, asio::cancellation_type honoured,
                      std::weak_ptr<Claim> claim = {})
      : canceller_{target, completion}, honoured_{honoured}, claim_{std::move(claim)} {}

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

template <class Request>
class Initiation {
  using Result = typename Request::Result;

 public:
  using executor_type = asio::any_io_executor;

  explicit Initiation(Object& target) : target_{&target} {}

  [[nodiscard]] executor_type get_executor() const noexcept { return target_->executor; }

  void operator()(AskForTarget question, const Request& /*request*/) const {
    *question.target = target_;
  }

  template <class Handler>
    requires(!std::same_as<std::decay_t<Handler>, AskForTarget>)
  void operator()(Handler&& handler, Request&& request) const {
    // The message leaves first, so that the bookkeeping overlaps with its flight.
    const bool sent = send_at_once(request);

    auto slot = asio::get_associated_cancellation_slot(handler);
    if constexpr (requires { Request::kCanGiveBack; }) {
      if (slot.is_connected())
        return start_with_claim(owned(std::forward<Handler>(handler)), slot, request);
    }
    CompletionOf<Result>& completion = wrap(owned(std::forward<Handler>(handler)));
    if (sent) return complete(*target_, completion);
    if (slot.is_connected()) {
      slot.template emplace<CancellationHandler>(*target_, completion, honoured_for(request));
    }
    start(request, completion);
  }

  template <class Handler>
    requires(!std::same_as<std::decay_t<Handler>, AskForTarget>)
  void operator()(Handler&& handler, const Request& request) const {
    (*this)(std::forward<Handler>(handler), Request{request});
  }

 private:
  template <class Handler, class Slot>
  [[gnu::noinline]] void start_with_claim(Handler&& handler, Slot slot, Request& request) const {
    auto claim = std::allocate_shared<Claim>(BlockAllocator<Claim>{});
    std::weak_ptr<Claim> watch = claim;
    Claim* const address = claim.get();
    CompletionOf<Result>& completion =
        wrap(Claimant<Handler>{std::forward<Handler>(handler), std::move(claim)});
    completion.claim = address;
    slot.template emplace<CancellationHandler>(*target_, completion, honoured_for(request),
                                               std::move(watch));
    start(request, completion);
  }

  static bool send_at_once([[maybe_unused]] const Request& request) {
    if constexpr (std::same_as<Request, SendRequest>) return try_send(request);
    return false;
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
  CompletionOf<Result>& wrap(Handler&& handler) const {
    using Own = asio::associated_executor_t<Handler>;
    if constexpr (!std::same_as<asio::associated_executor_t<Handler, asio::any_io_executor>,
                                asio::any_io_executor> ||
                  std::same_as<Own, asio::any_io_executor>) {
      if (!is_the_workers(asio::get_associated_executor(handler))) {
        return *new HandlerCompletion<Relay<Handler>, Result>{
            Relay<Handler>{std::forward<Handler>(handler)}};
      }
    }
    return *new HandlerCompletion<Handler, Result>{std::forward<Handler>(handler)};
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

  // Total cancellation promises no side effects, which a call, a close or a collective cannot.
  static bool has_effects([[maybe_unused]] const Request& request) {
    if constexpr (std::same_as<Request, WaitRequest>) {
      return request.what == WaitRequest::For::close;
    }
    return requires { Request::kHasEffects; };
  }

  static asio::cancellation_type honoured_for(const Request& request) {
    using Type = asio::cancellation_type;
    return has_effects(request) ? Type::terminal | Type::partial : Type::all;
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

// Inlined, so that the request is built in place instead of being copied through memory.
template <class Token, class Request>
[[gnu::always_inline]] inline auto launch(Request&& request, std::type_identity_t<Token>& token) {
  if (request.target == nullptr) [[unlikely]]
    throw_empty_handle();
  return asio::async_initiate<Token, typename SignatureOf<typename Request::Result>::type>(
      Initiation<Request>{*request.target}, token, std::forward<Request>(request));
}

}  // namespace halyard::detail
