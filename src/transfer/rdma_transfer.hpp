#pragma once

#include <list>
#include <optional>
#include <vector>

#include "transfer/batch.hpp"
#include "transfer/peer.hpp"
#include "transfer/remote.hpp"

namespace halyard::transfer {

/// Moves a batch by put or get. What fails goes back into the batch, for messages to carry: a card
/// gives no reason, and the owner's answer then names it.
class RdmaTransfer {
 public:
  /// `watcher` is deferred whenever `collect` or `advance` has something to do.
  RdmaTransfer(Remote& remote, Batch& batch, bool writes, DeferredTask& watcher)
      : remote_{remote}, batch_{batch}, writes_{writes}, waiter_{watcher} {}

  /// Starts what it can.
  void advance();
  /// Removes what has ended. True if nothing is under way.
  bool collect();
  void cancel(const error_code& reason, messaging::Rest rest);

  /// It starts nothing more.
  [[nodiscard]] bool has_given_up() const { return has_given_up_; }
  [[nodiscard]] bool may_have_written() const { return writes_ && has_started_; }

 private:
  struct Round {
    std::vector<WriteBlock> blocks;
    std::optional<ucx::RmaAccess> access{};
  };

  void start_round(ucx::RmaEndpoint& endpoint);
  void end_round(const Round& round, bool has_succeeded);
  void on_renewed(const AccessCall& open);

  Remote& remote_;
  Batch& batch_;
  bool writes_;
  bool has_started_ = false;
  bool has_renewed_ = false;
  bool has_given_up_ = false;
  /// Opens the region again, if its key is void or its endpoint closed.
  std::optional<AccessCall> renewal_;
  RdmaInitiator::Waiter waiter_;
  std::list<Round> rounds_;
};

}  // namespace halyard::transfer
