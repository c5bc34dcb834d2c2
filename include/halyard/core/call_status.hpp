#pragma once

#include <halyard/core/error.hpp>

namespace halyard {

/// The code with which a callee fails a call; see `Message::fail`. The named ones have gRPC's
/// numbers and meanings. A service may use any other positive number, as in `CallStatus{1000}`.
// NOLINTNEXTLINE(performance-enum-size): a service's own codes need the room
enum class CallStatus : int {
  cancelled = 1,
  unknown,
  invalid_argument,
  deadline_exceeded,
  not_found,
  already_exists,
  permission_denied,
  resource_exhausted,
  failed_precondition,
  aborted,
  out_of_range,
  unimplemented,
  internal,
  unavailable,
  data_loss,
  unauthenticated,
};

/// The category of every error that a callee has answered with, and of no other.
HALYARD_API const boost::system::error_category& call_status_category() noexcept;

HALYARD_API error_code make_error_code(CallStatus status) noexcept;

/// For the result of a call: false only if the callee cannot have seen the call and never will, so
/// that it is safe to repeat. The same error, such as `timed_out`, can give either answer.
[[nodiscard]] HALYARD_API bool may_have_run(const error_code& result) noexcept;

}  // namespace halyard

/// @cond
template <>
struct boost::system::is_error_code_enum<halyard::CallStatus> : std::true_type {};
/// @endcond
