#pragma once

#include <cstdint>
#include <halyard/core/error.hpp>

namespace halyard::detail {

struct Claim;

/// Where an operation leaves its outcome: a handler for the worker to run, or a blocking call's
/// stack frame.
struct Completion {
  enum class Action : std::uint8_t { invoke, destroy };

  /// Runs or drops the handler, and frees the completion. Null for a blocking call.
  void (*consume)(Completion&, Action) = nullptr;
  Completion* next = nullptr;
  /// Names the operation in a cancellation. Zero if nothing can cancel it.
  std::uint64_t ticket = 0;
  /// Set if a cancellation can give back what the operation takes.
  Claim* claim = nullptr;
  error_code error;
  bool done = false;
};

template <class Result>
struct CompletionOf : Completion {
  Result result;
};

template <>
struct CompletionOf<void> : Completion {};

}  // namespace halyard::detail
