#pragma once

#include <functional>
#include <halyard/core/key.hpp>
#include <string>
#include <string_view>

namespace halyard {

struct detail::KeyAccess {
  static bool is_default(const Key& key) { return key.secret_ == nullptr; }
  static bool is_open(const Key& key);
  static std::string_view secret_of(const Key& key) { return *key.secret_; }
  static Key make(std::string secret) { return Key{std::move(secret)}; }
};

/// The length of the text that `random_secret` returns.
inline constexpr std::size_t kRandomSecretSize = 64;

/// 32 bytes from the system's random source, in hex.
std::string random_secret();

/// Finds the key that `Key{}` stands for.
class DefaultKey {
 public:
  /// Returns the value of an environment variable, or "".
  using Variables = std::function<std::string(const std::string&)>;

  /// Throws `bad_key` if the variables name a key that cannot be used.
  explicit DefaultKey(const Variables& variables);

  /// Reads the user's key file if no other key was named, and first makes it if there is none.
  /// Throws `bad_key`.
  [[nodiscard]] Key get() const;

  /// Whether a variable names it, so that it is not the user's key file.
  [[nodiscard]] bool is_named() const { return !detail::KeyAccess::is_default(named_); }

  /// Where the key comes from, such as "HALYARD_KEY" or a file's path.
  [[nodiscard]] const std::string& source() const { return source_; }

 private:
  Key named_;
  std::string source_;
  std::string users_file_;
};

}  // namespace halyard
