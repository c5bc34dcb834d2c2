#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include "messaging/engine.hpp"
#include "transfer/registration.hpp"

namespace halyard::transfer {

/// A worker's regions, and the accesses to them that come as messages.
class Server final : public Resource, private protocol::InternalCallServer {
 public:
  /// The worker's server, which is made on first use. Throws `worker_closed`.
  static Server& of(messaging::Engine& engine);

  explicit Server(messaging::Engine& engine) : engine_{engine} {}

  void add(const std::shared_ptr<Registration>& region);
  /// Throws `name_taken`.
  void publish(const std::shared_ptr<Registration>& region, const std::string& name,
               Registration::Audience audience);
  /// Revokes the region, unless that has been done.
  static void remove(messaging::Engine& engine, Registration& region);

  /// The region that an access names, or null.
  [[nodiscard]] std::shared_ptr<Registration> find(const Access& access,
                                                   const std::string& identity) const;

  [[nodiscard]] const std::shared_ptr<RegionStore>& store() const { return store_; }

  void shut_down() override;

 private:
  void on_internal_call(protocol::Envelope& envelope) override;
  void remove(Registration& region);

  messaging::Engine& engine_;
  std::shared_ptr<RegionStore> store_ = std::make_shared<RegionStore>();
  std::unordered_map<std::uint64_t, std::shared_ptr<Registration>> by_id_;
  std::map<std::string, std::shared_ptr<Registration>> by_name_;
};

}  // namespace halyard::transfer
