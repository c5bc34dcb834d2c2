#pragma once

#include <cerrno>
#include <halyard/core/error.hpp>

// Asio's error codes, so that a source which needs only these does not have to include Asio.
namespace halyard {

error_code aborted();
error_code timed_out();
error_code end_of_stream();
error_code host_not_found();

inline error_code last_system_error() { return {errno, boost::system::system_category()}; }

}  // namespace halyard
