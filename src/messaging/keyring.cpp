#include "messaging/keyring.hpp"

#include <utility>

#include "core/explained.hpp"
#include "core/log.hpp"

namespace halyard::messaging {

using detail::KeyAccess;

Psk psk_for(const Key& key, std::string source) {
  Psk psk = Psk::derive(KeyAccess::secret_of(key), "endpoint");
  psk.source = std::move(source);
  psk.is_open = KeyAccess::is_open(key);
  return psk;
}

Psk psk_for_local_key(const std::string& local_key) {
  return psk_for(KeyAccess::make(local_key), "the user id");
}

void Keyring::set(const std::vector<NamedKey>& keys) {
  decltype(by_id_) by_id;
  std::optional<std::string> default_identity;
  for (const auto& [identity, key] : keys.empty() ? std::vector<NamedKey>(1) : keys) {
    const bool is_default = KeyAccess::is_default(key);
    if (is_default) default_identity = identity;
    Psk psk = is_default ? psk_for_local_key(local_key_) : psk_for(key, "a key of the listener's");
    psk.identity = identity;
    if (const Psk& known = by_id.try_emplace(psk.id, psk).first->second;
        known.identity != identity) {
      throw system_error{Error::bad_setting,
                         concat("'", known.identity, "' and '", identity, "' have the same key")};
    }
  }
  const std::scoped_lock lock{mutex_};
  by_id_ = std::move(by_id);
  default_identity_ = std::move(default_identity);
  default_psk_.reset();
  trouble_.clear();
  if (is_reachable_) read_default_key();
}

// A failure is no error yet, because clients on this host need no key.
void Keyring::read_default_key() try {
  if (!default_identity_) return;
  default_psk_ = psk_for(default_key_.get(), "the key from " + default_key_.source());
  default_psk_->identity = *default_identity_;
  trouble_.clear();
} catch (const system_error& error) {
  if (std::exchange(trouble_, detail_of(error)).empty())
    log(LogLevel::warn, "only this user's processes on this host can connect: ", trouble_);
}

Keyring::Kinds Keyring::kinds() const {
  const std::scoped_lock lock{mutex_};
  return {default_identity_.has_value(), by_id_.size() > (default_identity_ ? 1U : 0U)};
}

std::string Keyring::trouble() const {
  const std::scoped_lock lock{mutex_};
  return trouble_;
}

std::optional<Psk> Keyring::find(std::string_view id) {
  const std::scoped_lock lock{mutex_};
  if (const auto found = by_id_.find(id); found != by_id_.end()) return found->second;
  // The user may have just copied the client's key file here.
  if (!default_psk_ || default_psk_->id != id) read_default_key();
  return default_psk_ && default_psk_->id == id ? default_psk_ : std::nullopt;
}

}  // namespace halyard::messaging
