#pragma once

#include <cstddef>
#include <cstdint>
#include <halyard/core/error.hpp>
#include <string>
#include <vector>

#include "protocol/wire.hpp"

namespace halyard::protocol {

/// The links that can carry a connection, best first.
enum class LinkKind : std::uint8_t {
  shared_memory = 1U << 0U,
  /// UCX with all of its network transports, including its own TCP.
  ucx_network = 1U << 1U,
  rdma = 1U << 2U,
  /// The handshake's own socket.
  socket = 1U << 3U,
};

/// The links that are still possible, and why the fast ones are not.
struct LinkOffer {
  static constexpr std::uint8_t kAll = 0xf;

  [[nodiscard]] bool has(LinkKind kind) const {
    return (kinds & static_cast<std::uint8_t>(kind)) != 0;
  }
  /// There must be one.
  [[nodiscard]] LinkKind best() const { return static_cast<LinkKind>(kinds & -kinds); }

  /// The first reason for a kind is the one that is kept.
  void withdraw(LinkKind kind, const std::string& reason = {});
  /// Withdraws what `other` does not have.
  void narrow(const LinkOffer& other);

  bool operator==(const LinkOffer&) const = default;

  std::uint8_t kinds = kAll;
  std::string no_shared_memory{};
  std::string no_rdma{};
};

/// One step of the handshake, which runs once both sides are trusted: `hello` from the client,
/// `welcome`, `denial` or `full` from the listener, `join` from the client. On RDMA the client goes
/// on with `ready` once a frame has reached it, and until then sends each `wait` that the listener
/// echoes.
struct Greeting {
  enum class Step : std::uint8_t { hello = 1, welcome, join, denial, wait, ready, full };

  Step step = Step::hello;
  /// The token that must start every frame to the sender of this greeting.
  std::uint64_t token = 0;
  std::uint64_t credit = 0;
  /// Names the sender's UCX worker.
  std::uint64_t worker = 0;
  /// In a welcome to a client of the same host, the steady clock in nanoseconds. The join repeats
  /// it if the client's own clock agrees.
  std::uint64_t time = 0;
  /// In a welcome, its best link is the listener's choice.
  LinkOffer offer{};
  /// The client's wish, and then the listener's decision.
  bool encrypts = true;
  /// Equal on both sides when they can share memory.
  std::string locality{};
  /// The client's address as the sender sees it. The sides differ if it is translated or proxied.
  std::string client_address{};
  /// In a hello, the listener's local key, which only its own user can have. It must not be logged.
  std::string local_key{};
  std::string denial{};
  std::string ucx_address{};

  bool operator==(const Greeting&) const = default;
};

std::vector<std::byte> encode(const Greeting& greeting);

struct DecodedGreeting {
  /// `protocol_violation`.
  error_code error{};
  /// How many more bytes to read before decoding again. Zero when `greeting` is whole.
  std::size_t missing = 0;
  Greeting greeting{};
};

/// Decodes the bytes received so far.
DecodedGreeting decode_greeting(Bytes received);

}  // namespace halyard::protocol
