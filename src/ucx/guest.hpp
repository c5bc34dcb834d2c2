#pragma once

#include <ucs/type/status.h>

#include <halyard/core/error.hpp>
#include <string_view>

// Keeps UCX from printing in, or taking signals from, the program that hosts it.
namespace halyard::ucx {

/// Once per process: routes UCX's log into Halyard's and takes back the signal handlers that UCX
/// installed when it was loaded. Whatever the user asked for through `UCX_*` stays.
void make_ucx_a_good_guest();

/// Throws `error` unless `status` is success, quoting UCX's last error on this thread.
void check(ucs_status_t status, std::string_view action, Error error = Error::transport_failure);

}  // namespace halyard::ucx
