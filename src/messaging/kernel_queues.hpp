#pragma once

#include <cstdint>
#include <optional>

namespace halyard::messaging {

/// The most bytes that any TCP socket under an epoll descriptor has yet to get to its peer's
/// kernel. UCX shows its sockets in no other way. Null without /proc or a free descriptor.
std::optional<std::uint64_t> longest_send_queue(int epoll);

}  // namespace halyard::messaging
