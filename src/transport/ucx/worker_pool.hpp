#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "net/address.hpp"
#include "transport/ucx/worker.hpp"

namespace halyard::ucx {

/// Decides which connections share a UCX worker, which lives as long as any of them. The newest for
/// RDMA lives on, since making one opens every card. The functions throw if UCX cannot make one.
class WorkerPool {
 public:
  /// Each pair of a job's ranks meets once, so one worker serves all of them on a network.
  WorkerPool(Loop& loop, Contexts& contexts, JobSize job = {})
      : loop_{loop}, contexts_{contexts}, job_{job} {}

  [[nodiscard]] bool serves_job() const { return job_.ranks != 0; }

  /// Empty unless there are as many workers for shared memory as the settings allow.
  [[nodiscard]] std::string limit_obstacle();
  /// Why one more peer's messages cannot go through shared memory, or empty if they can.
  [[nodiscard]] std::string shared_memory_obstacle();

  /// Each peer must get a worker of its own, because a peer that is killed in mid-write blocks
  /// the queue for all that share it.
  std::shared_ptr<Worker> for_shared_memory();

  /// Returns a shared worker on the interface of a connected socket. A client passes the `id` of
  /// the listener's worker.
  std::shared_ptr<Worker> for_network(const SocketAddress& local, const SocketAddress& remote,
                                      std::optional<std::uint64_t> listeners_worker);

  /// The same for a worker that has RDMA and no TCP.
  std::shared_ptr<Worker> for_rdma(std::optional<std::uint64_t> listeners_worker) {
    return for_path({.only_rdma = true, .job = job_}, {}, listeners_worker);
  }

  /// The same for put and get. An initiator passes the `id` of the target's worker.
  std::shared_ptr<Worker> for_rma(std::optional<std::uint64_t> targets_worker) {
    return for_path(rma_path(targets_worker ? Path::Use::initiator : Path::Use::target), {},
                    targets_worker);
  }

  /// Both workers have made their endpoint to the other, so they may meet again.
  void note_paired(const Worker& own, std::uint64_t listeners_worker);
  /// Lets go of the workers that are kept for later connections.
  void release_idle() { shared_.clear(); }

  /// Delivers what has arrived on any worker, also one that the loop is not polling. The work is
  /// bounded, so a peer that keeps sending cannot hold it up.
  void catch_up();

 private:
  struct Shared {
    std::weak_ptr<Worker> worker;
    Path path;
    bool outgoing;
    std::unordered_set<std::uint64_t> met{};
    std::size_t peers = 0;
    std::shared_ptr<Worker> kept{};
  };

  std::shared_ptr<Worker> for_path(const Path& path, const std::string& host,
                                   std::optional<std::uint64_t> listeners_worker);

  Loop& loop_;
  Contexts& contexts_;
  JobSize job_;
  std::vector<std::weak_ptr<Worker>> local_;
  std::vector<Shared> shared_;
};

}  // namespace halyard::ucx
