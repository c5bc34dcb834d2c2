#pragma once

#include <memory>
#include <optional>
#include <string>

#include "transfer/gate.hpp"
#include "transfer/target.hpp"

namespace halyard::transfer {

/// The owner's state of a grant. It uses its region until its revocation has succeeded, and pursues
/// that whether or not the program waits for it. All functions need the worker lock.
class GrantedExtents final : public Target, public ListHook<GrantedExtents>, private Target::User {
 public:
  GrantedExtents(Target& region, const messaging::Connection& peer, const Description& description,
                 ExtentTable table);

  [[nodiscard]] bool admits(const messaging::Connection& peer,
                            const std::string& /*name*/) const override {
    return peer.id() == peer_;
  }
  Answer open(messaging::Connection& peer, bool wants_key) override;

  /// After `revoke`: tries again, if getting the peer out has failed.
  void pursue_end();
  [[nodiscard]] bool has_ended() const { return region_ == nullptr; }

 private:
  void on_revoke() override;
  Outsiders evict_some(Clock::duration waited) override;
  void hurry() override { revoke(); }
  void watch_for_stall() override { pursue_end(); }

  std::shared_ptr<Target> region_;
  EndpointId peer_;
  /// Made by the first open that can map the grant.
  std::optional<OwnGate> gate_;
  bool is_pursuing_ = false;
};

}  // namespace halyard::transfer
