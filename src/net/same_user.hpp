#pragma once

#include <string_view>

#include "net/socket.hpp"

// Proof without a key, between processes of one user on one host. A TCP connection cannot give it,
// because a proxy that the user runs would lend its user id to strangers. So a TCP listener has a
// local socket beside it, named after its address.

namespace halyard {

/// False where this process's user id cannot be told from those of other users.
bool user_id_is_proof();

/// Whether the other end of a local socket runs as this process's user.
bool leads_to_own_user(int socket);

/// The name of the local socket beside a TCP listener.
SocketAddress name_beside(const SocketAddress& listener, std::string_view purpose);

/// Connects to the local socket beside the listener that `address` leads to. The result is not open
/// unless that is on this host, and this user's. `is_busy` is set if its queue is full.
Socket dial_beside(const SocketAddress& address, std::string_view purpose, bool& is_busy);

}  // namespace halyard
