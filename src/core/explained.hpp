#pragma once

#include <halyard/core/error.hpp>
#include <new>
#include <string>

namespace halyard {

/// Equal to `code`, which is Halyard's or the system's, but with `text` as its message. That is how
/// an asynchronous operation, which has only a code to give, can name a rank or a size.
error_code explained(const error_code& code, const std::string& text);

/// The exception's code, with all of its text.
error_code explained(const system_error& error);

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

/// What an exception adds to its code's own message.
std::string detail_of(const system_error& error);

}  // namespace halyard
