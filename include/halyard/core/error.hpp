#pragma once

#include <boost/system/error_code.hpp>
#include <boost/system/system_error.hpp>
#include <halyard/core/export.hpp>
#include <type_traits>

namespace halyard {

using boost::system::error_code;
using boost::system::system_error;

/// Halyard's own errors. Where Asio has a code for the cause, that code is used instead:
/// `eof`, `timed_out`, `operation_aborted`, `connection_refused`, `host_not_found` and the like.
enum class Error {
  buffer_too_small = 1,
  header_too_large,
  too_many_pieces,
  invalid_piece,
  eager_too_large,
  too_many_pending,
  bad_address,
  bad_setting,
  empty_handle,
  endpoint_closed,
  listener_closed,
  worker_closed,
  peer_closed,
  peer_lost,
  rejected,
  no_reply,
  withdrawn,
  not_a_call,
  already_replied,
  already_fetched,
  outcome_unknown,
  protocol_violation,
  version_mismatch,
  connection_denied,
  transport_failure,
  bad_argument,
  out_of_memory,
  launcher_failure,
  collective_mismatch,
  collective_cancelled,
  no_driver,
  no_device,
  wrong_memory_kind,
  device_failure,
  not_present,
  partly_present,
  no_such_region,
  out_of_bounds,
  read_only,
  name_taken,
  path_unavailable,
  messages_dropped,
  would_deadlock,
  bad_key,
  wrong_key,
  not_served,
  overloaded,
  draining,
  call_cancelled,
  revoked,
};

HALYARD_API const boost::system::error_category& error_category() noexcept;

HALYARD_API error_code make_error_code(Error error) noexcept;

}  // namespace halyard

/// @cond
template <>
struct boost::system::is_error_code_enum<halyard::Error> : std::true_type {};
/// @endcond
