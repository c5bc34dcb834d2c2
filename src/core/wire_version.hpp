#pragma once

#include <cstdint>

namespace halyard {

/// The version of the handshake, of every frame, and of what the ranks of a job share.
inline constexpr std::uint16_t kWireVersion = 4;

}  // namespace halyard
