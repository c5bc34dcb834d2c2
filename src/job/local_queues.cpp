#include "job/local_queues.hpp"

#include <utility>

#include "core/explained.hpp"
#include "core/log.hpp"
#include "transport/queue/link.hpp"
#include "transport/ucx/link.hpp"

namespace halyard::job {

LocalQueues::LocalQueues(messaging::Engine& engine, ucx::WorkerPool& ucx_workers,
                         const std::vector<WireUp::Neighbour>& neighbours, int local_rank,
                         SharedSegment segment, std::function<void(int)> on_caller)
    : engine_{engine},
      ucx_workers_{ucx_workers},
      neighbours_{neighbours},
      links_{std::make_shared<queues::LinkSet>(
          engine.loop(), queues::Layout{std::move(segment), static_cast<int>(neighbours.size())},
          local_rank, [&neighbours, on_caller = std::move(on_caller)](int caller) {
            const WireUp::Neighbour& neighbour = neighbours[static_cast<std::size_t>(caller)];
            if (neighbour.has_queue) on_caller(neighbour.rank);
          })} {
  if (neighbours[static_cast<std::size_t>(local_rank)].has_device) prepare_for_devices();
}

void LocalQueues::prepare_for_devices() {
  device_obstacle_ = ucx_workers_.shared_memory_obstacle();
  const error_code error = attempt([&] {
    if (device_obstacle_.empty())
      device_obstacle_ = engine_.runtime().context_for({})->device_obstacle();
  });
  if (error) device_obstacle_ = error.message();
  links_->layout().inbox(links_->own_rank()).expects_cuda_ipc =
      device_obstacle_.empty() && neighbours_.size() <= engine_.settings().shared_memory_peers;
}

// Each pair of ranks has UCX workers of its own, because a rank that is killed while it writes to a
// worker's queue blocks that queue for all its senders.
queues::Bypass::Port LocalQueues::make_port() {
  if (const std::string limit = ucx_workers_.limit_obstacle(); !limit.empty())
    return {.obstacle = limit};
  const std::shared_ptr<ucx::Worker> worker = ucx_workers_.for_shared_memory();
  return {.address = worker->address(),
          .connect = [worker, &settings = engine_.settings()](const std::string& peer_address) {
            return std::make_unique<ucx::Link>(worker, peer_address, settings);
          }};
}

messaging::Connection& LocalQueues::connect(int local_rank) {
  const int own_rank = links_->own_rank();
  const WireUp::Neighbour& neighbour = neighbours_[static_cast<std::size_t>(local_rank)];
  const Settings& settings = engine_.settings();
  auto link = std::make_unique<queues::Link>(links_, local_rank, neighbour.exit, settings);
  if (neighbour.has_device && neighbours_[static_cast<std::size_t>(own_rank)].has_device) {
    // A connection that is closing outlives this object.
    const auto make_port = [weak = weak_from_this()] {
      const std::shared_ptr<LocalQueues> self = weak.lock();
      return self ? self->make_port() : queues::Bypass::Port{.obstacle = "the job has ended"};
    };
    link->reach_devices(make_port, device_obstacle_);
  }
  const auto connection = std::make_shared<messaging::Connection>(
      engine_, std::move(link),
      messaging::Connection::Terms{
          .peer_address = local_rank == own_rank ? "this process" : concat("rank ", neighbour.rank),
          .remarks = "authenticated by the user id, not encrypted",
          .our_token = static_cast<std::uint64_t>(local_rank) + 1,
          .peer_token = static_cast<std::uint64_t>(own_rank) + 1,
          .peer_credit = neighbour.credit,
          .in_job = true,
          .starts_open = true});
  connection->start({}, nullptr);
  log(LogLevel::info, "connected to ", connection->describe());
  return *connection;
}

}  // namespace halyard::job
