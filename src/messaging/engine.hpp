#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <memory>
#include <unordered_map>

#include "messaging/leftovers.hpp"
#include "messaging/polling.hpp"
#include "messaging/runtime_state.hpp"
#include "messaging/tally.hpp"
#include "progress/scheduler.hpp"
#include "protocol/matcher.hpp"
#include "transport/socket/link_set.hpp"
#include "transport/ucx/worker_pool.hpp"

namespace halyard::messaging {

class Connection;

/// The state of a `Worker`: its scheduler, and what all of its connections share.
class Engine final : public Scheduler {
 public:
  static std::shared_ptr<Engine> create(std::shared_ptr<RuntimeState> runtime,
                                        const boost::asio::any_io_executor& executor);
  explicit Engine(std::shared_ptr<RuntimeState> runtime);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() { drop_all(); }

  // All functions below need the worker lock.

  /// Aborts all operations, and closes the connections once the completed sends are delivered.
  void shut_down();

  protocol::Matcher& matcher() { return matcher_; }
  ucx::WorkerPool& ucx_workers() { return ucx_workers_; }
  /// Made when it is first needed, and kept by its links. Throws a system error.
  std::shared_ptr<sockets::LinkSet> socket_links();
  void catch_up_on_sockets();
  Leftovers& leftovers() { return leftovers_; }
  RuntimeState& runtime() { return *runtime_; }
  [[nodiscard]] const std::shared_ptr<RuntimeState>& shared_runtime() const { return runtime_; }
  Tally& tally() { return tally_; }
  /// The connections that the user has not released.
  std::unordered_map<EndpointId, Connection*>& connections() { return connections_; }
  /// A request that `start_polled` reuses while operations succeed at once. It may be null.
  std::unique_ptr<detail::OwnedRequest>& spare_request() { return spare_request_; }

 private:
  void end(Clock::duration linger) override;
  void deliver_completed_sends();
  void take_in();

  std::shared_ptr<RuntimeState> runtime_;
  protocol::Matcher matcher_;
  Leftovers leftovers_;
  Tally tally_;
  ucx::WorkerPool ucx_workers_;
  std::weak_ptr<sockets::LinkSet> socket_links_;
  std::unordered_map<EndpointId, Connection*> connections_;
  std::unique_ptr<detail::OwnedRequest> spare_request_;
};

}  // namespace halyard::messaging
