#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <halyard/core/error.hpp>
#include <halyard/core/key.hpp>
#include <halyard/core/limits.hpp>
#include <halyard/core/timeout.hpp>
#include <halyard/memory/queue.hpp>
#include <halyard/memory/view.hpp>
#include <halyard/protocol/message_info.hpp>
#include <string_view>
#include <vector>

namespace halyard {

/// For sends, calls and replies.
struct SendOptions {
  /// Reaches the receiver ahead of the payload. Like the pieces, it must stay valid and unchanged
  /// until the operation completes. It cannot be device memory.
  ConstView header{};
  Protocol protocol = Protocol::automatic;
  Timeout timeout{};
  QueueRef queue{};
};

struct ConnectOptions {
  Timeout timeout{};
  /// One of the listener's keys.
  Key key{};
  /// Dials again until the timeout while the server is not up, cannot be reached or is full. The
  /// pauses grow from 10 ms to 1 s.
  bool waits_for_server = false;
};

struct Options {
  Timeout timeout{};
  /// Only for sends, receives with a buffer, fetches, atomics and the collectives that move data,
  /// and barriers. Other operations fail with `bad_argument`.
  QueueRef queue{};

  operator ConnectOptions() const { return {timeout}; }
};

struct ListenOptions {
  /// How many connections may wait for an accept. Further clients wait in the kernel's queue.
  std::size_t backlog = 128;

  /// How many handshakes may be unfinished. At the limit, a stalled one is dropped to make room for
  /// a new client.
  std::size_t max_handshakes = 64;

  Timeout handshake_timeout = std::chrono::seconds{10};

  /// Gets each client's IP address, such as "10.0.0.7" or "::1", and says whether to serve it.
  /// It runs inside the worker, also during blocking calls, and must not call Halyard.
  std::function<bool(std::string_view)> admit{};

  /// The worker holds each client's endpoint until that client closes, so there is nothing to
  /// accept. Clients can use the worker's regions, and their messages stay until a receive from any
  /// peer or a handler takes them.
  bool keeps_clients = false;

  /// The keys of which a client must prove one. None means the default key, which `Key{}` adds to a
  /// list. To serve anyone, add `Key::open()`.
  std::vector<NamedKey> keys{};

  /// Gets the address of each client whose handshake fails, and the cause, such as `wrong_key`. It
  /// runs inside the worker, like `admit`.
  std::function<void(std::string_view, const error_code&)> on_refusal{};

  /// How many clients may be connected to the port, over all its workers. A further one gets
  /// `overloaded`.
  std::size_t max_clients = SIZE_MAX;

  /// How many calls of one client may have arrived and be neither dropped nor fully answered. A
  /// further one fails with `overloaded`, and has not run. The default is as many as an
  /// endpoint can await.
  std::size_t max_pending_calls = limits::max_pending_sends;

  /// A call fails at once with `not_served` if its id has no handler, and no receive has asked for
  /// it. Otherwise such a call waits for one.
  bool refuses_unserved_calls = false;
};

}  // namespace halyard
