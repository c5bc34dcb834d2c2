#pragma once

#include <halyard/core/error.hpp>
#include <new>
#include <string>
#include <string_view>

namespace halyard {

/// Returns a code that equals `code` (Halyard's or the system's) but has `text` as its message.
/// That is how an asynchronous operation, which has only a code to give, can name a rank or a size.
error_code explained(const error_code& code, const std::string& text);

/// Returns the exception's code, with the exception's whole text as its message.
error_code explained(const system_error& error);

/// Returns the failure of a call as a code for which `may_have_run` is false.
error_code not_run(const error_code& failure);

/// Returns a `CallStatus` whose message has the callee's text.
error_code failure_of_callee(int status, std::string_view text);

/// Runs `action`, and returns what it throws as a code.
template <class Action>
error_code attempt(Action action) {
  try {
    action();
    return {};
  } catch (const system_error& error) {
    return explained(error);
  } catch (const std::bad_alloc&) {
    return Error::out_of_memory;
  }
}

/// Returns the text that an exception adds to the message of its code.
std::string detail_of(const system_error& error);

}  // namespace halyard
