#pragma once

#include <memory>
#include <string>
#include <vector>

#include "job/wire_up.hpp"
#include "messaging/connection.hpp"
#include "transport/queue/bypass.hpp"
#include "transport/queue/link_set.hpp"

namespace halyard::job {

/// Makes a rank's connections to those ranks of its host that it has queues with.
class LocalQueues : public std::enable_shared_from_this<LocalQueues> {
 public:
  /// `on_caller` gets the job's rank of a neighbour that has begun to write. Throws a system error.
  LocalQueues(messaging::Engine& engine, ucx::WorkerPool& ucx_workers,
              const std::vector<WireUp::Neighbour>& neighbours, int local_rank,
              SharedSegment segment, std::function<void(int)> on_caller);

  queues::LinkSet& links() { return *links_; }

  /// Returns a connection that is open. Throws a system error.
  messaging::Connection& connect(int local_rank);

 private:
  void prepare_for_devices();
  queues::Bypass::Port make_port();

  messaging::Engine& engine_;
  ucx::WorkerPool& ucx_workers_;
  const std::vector<WireUp::Neighbour>& neighbours_;
  std::shared_ptr<queues::LinkSet> links_;
  /// Why this rank has CUDA IPC with no other, or empty.
  std::string device_obstacle_;
};

}  // namespace halyard::job
