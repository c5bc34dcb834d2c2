#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace halyard {

/// A pre-shared key for TLS, derived from a secret for one purpose.
struct Psk {
  /// The hex digits of an `id`.
  static constexpr std::size_t kIdSize = 32;

  /// Throws `transport_failure` if OpenSSL does.
  static Psk derive(std::string_view secret, std::string_view purpose);

  std::array<unsigned char, 32> key{};
  /// Names the key on the wire. Only a holder of the secret can compute it.
  std::string id{};
  /// What the proof rests on, for diagnostics, such as "the job's key".
  std::string source{};
  /// The listener's name for the clients that hold it.
  std::string identity{};
  /// Everybody knows it, so it proves nothing.
  bool is_open = false;
};

/// Returns the key with this id, if a client may use it.
using FindPsk = std::function<std::optional<Psk>(std::string_view id)>;

/// Compares in a time that does not depend on the contents.
bool same_secret(std::string_view a, std::string_view b);

}  // namespace halyard
