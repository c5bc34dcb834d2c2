#pragma once

#include <cstdint>
#include <optional>

namespace halyard {

/// The longest send queue, in unacknowledged bytes, among the TCP sockets in an epoll set. UCX
/// exposes its sockets in no other way. Empty without /proc or a free descriptor.
std::optional<std::uint64_t> longest_send_queue(int epoll);

}  // namespace halyard
