#pragma once

#include <halyard/core/error.hpp>
#include <string>

namespace halyard::bootstrap {

[[noreturn]] inline void give_up(const std::string& reason) {
  throw system_error{Error::launcher_failure, reason};
}

}  // namespace halyard::bootstrap
