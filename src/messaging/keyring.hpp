#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/key.hpp"
#include "net/psk.hpp"

namespace halyard::messaging {

/// The pre-shared key by which clients and listeners prove `key`, which must not be the default
/// one.
Psk psk_for(const Key& key, std::string source);

/// The same for a listener's local key, which stands for its user id.
Psk psk_for_local_key(const std::string& local_key);

/// The keys with which clients may connect to a port. Any thread may use it.
class Keyring {
 public:
  /// `is_reachable`: other hosts can connect, so the user's key file is made now, for them to copy.
  Keyring(const DefaultKey& default_key, bool is_reachable)
      : default_key_{default_key}, is_reachable_{is_reachable} {}

  /// No keys mean the default key. Throws `bad_setting` if one key has two identities, and then
  /// changes nothing.
  void set(const std::vector<NamedKey>& keys);

  std::optional<Psk> find(std::string_view id);

  /// A random secret, which the listener gives to any process of its own user on its host.
  [[nodiscard]] const std::string& local_key() const { return local_key_; }

  struct Kinds {
    /// The local key is enough to connect.
    bool takes_local_key = false;
    bool has_named_keys = false;
  };
  [[nodiscard]] Kinds kinds() const;

  /// Why the default key is missing from the ring, or empty.
  [[nodiscard]] std::string trouble() const;

 private:
  void read_default_key();

  const DefaultKey& default_key_;
  bool is_reachable_;
  std::string local_key_ = random_secret();
  mutable std::mutex mutex_;
  std::map<std::string, Psk, std::less<>> by_id_;
  std::optional<std::string> default_identity_;
  std::optional<Psk> default_psk_;
  std::string trouble_;
};

}  // namespace halyard::messaging
