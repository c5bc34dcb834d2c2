#pragma once

#include <halyard/messaging/detail/launch.hpp>

#define HALYARD_LIST(...) __VA_ARGS__ __VA_OPT__(, )

/// Defines the five forms of an operation:
///
///     async_x(parameters, [options], [token])     completing with (error_code[, Result])
///     Result x(parameters, [options], [error])    throwing if there is no `error` to set
///
/// The last argument builds the descriptor from the parameters and `options`. The forms are
/// inlined, so that it is built in place.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names, a type and a list
#define HALYARD_OPERATION_WITH(OptionsType, async_name, Result, name, parameters, ...)        \
  template <detail::CompletionToken Token = asio::deferred_t>                                 \
  [[gnu::always_inline]] inline auto async_name(                                              \
      HALYARD_LIST parameters const OptionsType& options, Token&& token = {}) {               \
    return detail::launch<Token>(__VA_ARGS__, token);                                         \
  }                                                                                           \
  template <detail::CompletionToken Token = asio::deferred_t>                                 \
  [[gnu::always_inline]] inline auto async_name(HALYARD_LIST parameters Token&& token = {}) { \
    const OptionsType options{};                                                              \
    return detail::launch<Token>(__VA_ARGS__, token);                                         \
  }                                                                                           \
  inline Result name(HALYARD_LIST parameters const OptionsType& options = {}) {               \
    return detail::run(__VA_ARGS__, nullptr);                                                 \
  }                                                                                           \
  inline Result name(HALYARD_LIST parameters const OptionsType& options, error_code& error) { \
    return detail::run(__VA_ARGS__, &error);                                                  \
  }                                                                                           \
  inline Result name(HALYARD_LIST parameters error_code& error) {                             \
    const OptionsType options{};                                                              \
    return detail::run(__VA_ARGS__, &error);                                                  \
  }

#define HALYARD_OPERATION(...) HALYARD_OPERATION_WITH(Options, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)
