#pragma once

#include <cstdint>

namespace halyard {

/// True if the process has exited, and so writes to no mapping any more. False if that is unknown.
bool has_exited(std::int32_t process);

}  // namespace halyard
