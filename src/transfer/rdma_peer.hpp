#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "transfer/access_call.hpp"
#include "transfer/registration.hpp"
#include "transport/ucx/rma.hpp"

// Put and get between the two ends of a connection. They have UCX endpoints of their own, which are
// made when they are first needed, and again after each failure or revocation.
namespace halyard::transfer {

/// This side as the owner of regions.
class RdmaTarget {
 public:
  explicit RdmaTarget(messaging::Connection& connection) : connection_{connection} {}

  /// Throws, with the reason, if the peer can have no key.
  IssuedKey issue_key(Registration& region);
  /// Makes the endpoint that pairs with the initiator's next one.
  Error attach(std::uint64_t epoch, const std::string& initiators_address);
  void close();

 private:
  struct Holder final : Registration::KeyHolder {
    explicit Holder(RdmaTarget& owner) : target{owner} {}
    void void_key() override { target.void_keys(); }

    RdmaTarget& target;
  };

  void void_keys();

  messaging::Connection& connection_;
  std::uint64_t epoch_ = 0;
  std::shared_ptr<ucx::Worker> worker_;
  std::shared_ptr<ucx::RmaEndpoint> endpoint_;
  std::map<std::uint64_t, Holder> holders_;  // By region, in this epoch.
};

/// This side as the user of the peer's regions.
class RdmaInitiator {
 public:
  struct Waiter : ListHook<Waiter> {
    explicit Waiter(DeferredTask& its_task) : task{its_task} {}
    [[nodiscard]] bool is_waiting() const { return is_linked(); }

    DeferredTask& task;
  };

  /// `owner` is deferred whenever `advance` has something to do.
  RdmaInitiator(messaging::Connection& connection, DeferredTask& owner)
      : connection_{connection}, owner_{owner} {}

  /// Null unless the key holds, and an endpoint is connected.
  [[nodiscard]] ucx::RmaEndpoint* endpoint_for(const RdmaKey& key) const;
  /// Connects an endpoint if the key needs one. The waiter then waits, and is deferred at the end.
  void connect(const IssuedKey& issued, Waiter& waiter);
  /// Why connecting has failed, or empty. It is tried again in the next epoch, or by an open.
  [[nodiscard]] const std::string& failure() const { return failure_; }
  void forget_failure() { failure_.clear(); }

  void on_new_epoch(std::uint64_t epoch);
  void advance();
  [[nodiscard]] bool is_connecting() const { return worker_ != nullptr; }
  void close();

 private:
  void on_attached(const AccessCall& attach);
  void end_connecting(const std::string& failure);

  messaging::Connection& connection_;
  DeferredTask& owner_;
  std::uint64_t epoch_ = 0;
  std::string failure_;
  IssuedKey issued_;  // For which the endpoint was made.
  std::shared_ptr<ucx::RmaEndpoint> endpoint_;

  // While connecting.
  std::shared_ptr<ucx::Worker> worker_;
  std::optional<AccessCall> attach_;
  std::optional<ucx::RmaAccess> first_flush_;
  List<Waiter, Waiter> waiters_;
};

/// Why the connection can have no put and get, or empty.
std::string obstacle_to_rdma(messaging::Connection& connection);

}  // namespace halyard::transfer
