#pragma once

#include <cstdint>

namespace bench {

/// The leader sends first and keeps the time.
enum class Role : std::uint8_t { leader, follower };

}  // namespace bench
