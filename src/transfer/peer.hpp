#pragma once

#include <memory>

#include "transfer/grant_mapping.hpp"
#include "transfer/granted_extents.hpp"
#include "transfer/rdma_peer.hpp"

namespace halyard::transfer {

/// What one-sided transfers keep for one connection, until it has ended.
class Peer final : public Resource, private messaging::Connection::Companion, private DeferredTask {
 public:
  /// Made on first use. Null once the connection is closing.
  static Peer* of(messaging::Connection& connection);

  explicit Peer(messaging::Connection& connection)
      : connection_{connection.shared_from_this()},
        target_{connection},
        initiator_{connection, *this} {}

  RdmaTarget& target() { return target_; }
  RdmaInitiator& initiator() { return initiator_; }
  RecentMappings& mappings() { return mappings_; }
  /// Has the grant revoked when the connection ends.
  void add(GrantedExtents& grant) { grants_.push_back(grant); }

  void shut_down() override {}  // The connection's end follows.

 private:
  void on_connection_end() override;
  void run_deferred() override;

  std::shared_ptr<messaging::Connection> connection_;
  RdmaTarget target_;
  RdmaInitiator initiator_;
  RecentMappings mappings_;
  List<GrantedExtents, GrantedExtents> grants_;
};

}  // namespace halyard::transfer
