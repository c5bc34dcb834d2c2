#pragma once

#include <halyard/core/export.hpp>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace halyard {

namespace detail {
struct KeyAccess;
}

/// A secret that a listener and its clients share, and prove to each other when they connect.
class HALYARD_API Key {
 public:
  /// The default key: `HALYARD_KEY`, or else the file that `HALYARD_KEY_FILE` names, or else the
  /// user's key file. Between processes of one user on one host, the user id stands in for it.
  Key() = default;

  /// Line ends, and blanks around the text, do not count. Throws `bad_key` unless 16 to 4,096 bytes
  /// remain. Use random text, such as that of `openssl rand -hex 32`, and not a password.
  static Key from_text(std::string_view text);

  /// Reads the file now. Also throws `bad_key` if it cannot be read, or is open to others than its
  /// owner and, for reading, its group.
  static Key from_file(const std::string& path);

  /// The key that everybody knows. A listener that has it serves anyone, and a client that uses it
  /// trusts whoever answers.
  static Key open();

 private:
  friend detail::KeyAccess;

  explicit Key(std::string secret)
      : secret_{std::make_shared<const std::string>(std::move(secret))} {}

  std::shared_ptr<const std::string> secret_;
};

/// One of a listener's keys. Several may have the same identity, as while a key is being replaced.
struct NamedKey {
  /// What `Endpoint::peer_identity` gives for the clients that prove this key.
  std::string identity;
  Key key;
};

}  // namespace halyard
