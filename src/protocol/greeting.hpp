#pragma once

#include <cstddef>
#include <cstdint>
#include <halyard/core/error.hpp>
#include <string>
#include <vector>

#include "protocol/wire.hpp"

namespace halyard::protocol {

/// One step of the handshake, which runs over the TCP socket before UCX is involved:
/// `hello` from the client, `welcome` or `denial` from the listener, `join` from the client.
struct Greeting {
  enum class Step : std::uint16_t { hello = 1, welcome, join, denial };

  Step step = Step::hello;
  /// The token that must start every frame to the sender of this greeting.
  std::uint64_t token = 0;
  std::uint64_t credit = 0;
  /// Names the sender's UCX worker.
  std::uint64_t worker = 0;
  /// Equal on both sides when they can share memory.
  std::string locality{};
  /// Why shared memory cannot be used, or empty if it can. In a denial, why the client is denied.
  std::string obstacle{};
  std::string ucx_address{};

  bool operator==(const Greeting&) const = default;
};

std::vector<std::byte> encode(const Greeting& greeting);

struct DecodedGreeting {
  /// `protocol_violation` or `version_mismatch`.
  error_code error{};
  /// How many more bytes to read before decoding again. Zero when `greeting` is whole.
  std::size_t missing = 0;
  Greeting greeting{};
};

/// Decodes the bytes received so far. A wrong magic number is reported from its first wrong byte.
DecodedGreeting decode_greeting(Bytes received);

}  // namespace halyard::protocol
