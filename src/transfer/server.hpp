#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include "core/random.hpp"
#include "messaging/engine.hpp"
#include "transfer/registration.hpp"

namespace halyard::transfer {

/// A worker's regions and grants, and the accesses to them that come as messages.
class Server final : public Resource, private protocol::InternalCallServer {
 public:
  /// The worker's server, which is made on first use. Throws `worker_closed`.
  static Server& of(messaging::Engine& engine);
  /// Null before the first use, and once the worker has ended.
  static Server* if_any(messaging::Engine& engine);

  explicit Server(messaging::Engine& engine) : engine_{engine} {}

  void add(const std::shared_ptr<Target>& target);
  void remove(const Target& target);
  /// A grant is bound to its connection, so its id need not be hard to guess.
  std::uint64_t new_grant_id() { return ++last_grant_id_; }

  // Both throw `name_taken` if another region has the name.
  void require_free(const std::string& name, const Registration& region) const;
  void publish(const std::shared_ptr<Registration>& region, const std::string& name,
               Registration::Audience audience);
  void unpublish(Registration& region);

  // Both return null if there is none.
  [[nodiscard]] std::shared_ptr<Target> find(std::uint64_t id) const;
  /// The region or grant that an access names, if this peer may use it.
  [[nodiscard]] std::shared_ptr<Target> find(const Access& access,
                                             const messaging::Connection& peer) const;

  [[nodiscard]] const std::shared_ptr<RegionStore>& store() const { return store_; }

  void shut_down() override;

 private:
  void on_internal_call(protocol::Envelope& envelope) override;

  messaging::Engine& engine_;
  std::shared_ptr<RegionStore> store_ = std::make_shared<RegionStore>();
  std::unordered_map<std::uint64_t, std::shared_ptr<Target>> by_id_;
  std::map<std::string, std::shared_ptr<Registration>> by_name_;
  /// It starts at random, so that a handle means nothing to a restarted process.
  std::uint64_t last_grant_id_ = random_token();
};

}  // namespace halyard::transfer
