#pragma once

#include <concepts>
#include <halyard/messaging/detail/requests.hpp>
#include <string>
#include <utility>

#include "messaging/handles.hpp"

// Takes requests from the public headers into the engine, from whichever thread they come.
// The file that instantiates these for a request defines two functions beside it:
//   void begin_request(Request&, Completion&, std::string* explanation), inside the gate, where
//     only a blocking call has an explanation, and
//   std::string describe(const Request&): what a failed blocking call was doing.
// A third is optional: bool run_outside_gate(Request&, Completion&), true if that was all.
namespace halyard::detail {

template <class Request>
[[gnu::noinline]] void start_in_turn(Request& request,
                                     CompletionOf<typename Request::Result>& completion) {
  // The task may be deferred beyond the life of the caller's handle.
  auto keep_alive = static_cast<messaging::Handle*>(request.target)->shared_from_this();
  keep_alive->engine.run([request = std::move(request), &completion, keep_alive]() mutable {
    begin_request(request, completion, nullptr);
  });
}

template <class Request>
void start(Request& request, CompletionOf<typename Request::Result>& completion) {
  if (request.target->engine.gate().is_clear_here()) [[likely]]
    return begin_request(request, completion, nullptr);
  start_in_turn(request, completion);
}

template <class Request>
bool is_done_outside_gate([[maybe_unused]] Request& request,
                          [[maybe_unused]] CompletionOf<typename Request::Result>& completion) {
  if constexpr (requires { run_outside_gate(request, completion); }) {
    return run_outside_gate(request, completion);
  }
  return false;
}

template <class Request>
typename Request::Result run(Request request, error_code* error) {
  using Result = typename Request::Result;
  CompletionOf<Result> completion{};
  if (request.target == nullptr) {
    if (error == nullptr) throw_empty_handle();
    completion.error = Error::empty_handle;
  } else if (is_done_outside_gate(request, completion)) {
    if (completion.error && error == nullptr)
      throw system_error{completion.error, describe(request)};
  } else if (request.target->engine.is_in_anothers_handler()) {
    completion.error = Error::would_deadlock;
    if (error == nullptr) throw system_error{completion.error};
  } else {
    messaging::Engine& engine = request.target->engine;
    const messaging::Engine::Visit visit{engine};
    if constexpr (std::same_as<Request, SendRequest>) completion.done = try_send(request);
    std::string explanation;
    if (!completion.done) begin_request(request, completion, &explanation);
    engine.wait_for(completion, visit);
    if (completion.error && error == nullptr) {
      throw system_error{completion.error,
                         describe(request) + (explanation.empty() ? "" : " (" + explanation + ")")};
    }
  }
  if (error != nullptr) *error = completion.error;
  if constexpr (!std::is_void_v<Result>) return std::move(completion.result);
}

}  // namespace halyard::detail

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define HALYARD_INSTANTIATE(Request)                             \
  template void start(Request&, CompletionOf<Request::Result>&); \
  template Request::Result run(Request, error_code*)
// NOLINTEND(bugprone-macro-parentheses)
