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
      neighbours_{neighbours},
      links_{std::make_shared<queues::LinkSet>(
          engine.loop(), queues::Layout{std::move(segment), static_cast<int>(neighbours.size())},
          local_rank, [&neighbours, on_caller = std::move(on_caller)](int caller) {
            const WireUp::Neighbour& neighbour = neighbours[static_cast<std::size_t>(caller)];
            if (neighbour.has_queue) on_caller(neighbour.rank);
          })} {
  if (neighbours[static_cast<std::size_t>(local_rank)].has_device) prepare_for_devices(ucx_workers);
}

void LocalQueues::prepare_for_devices(ucx::WorkerPool& ucx_workers) {
  device_obstacle_ = ucx_workers.shared_memory_obstacle();
  const error_code error = attempt([&] {
    if (device_obstacle_.empty())
      device_obstacle_ = engine_.runtime().context_for({})->device_obstacle();
    if (!device_obstacle_.empty()) return;
    ucx_worker_ = ucx_workers.for_shared_memory();
    ucx_worker_->has_one_peer = false;
    if (!links_->publish_address(ucx_worker_->address()))
      device_obstacle_ = "UCX's address is too long";
  });
  if (error) device_obstacle_ = error.message();
}

void LocalQueues::watch_for_blockage(std::function<void()> on_blocked) {
  on_blocked_ = std::move(on_blocked);
  blocked_looks_ = 0;
  if (ucx_worker_ != nullptr) engine_.poller().start_timer(next_look_, {});
}

// UCX refuses to arm while an entry waits. If no poll delivers that either, it is half written.
void LocalQueues::look_for_blockage() {
  constexpr int most_looks = 20;
  if (ucx_worker_->destroyed()) return;
  const bool has_moved = ucx_worker_->poll() != 0;
  ucx_worker_->touch();
  if (ucx_worker_->arm()) return;
  blocked_looks_ = has_moved ? 0 : blocked_looks_ + 1;
  if (blocked_looks_ == most_looks) return on_blocked_();
  engine_.poller().start_timer(next_look_, std::chrono::milliseconds{100});
}

messaging::Connection& LocalQueues::connect(int local_rank) {
  const int own_rank = links_->own_rank();
  const WireUp::Neighbour& neighbour = neighbours_[static_cast<std::size_t>(local_rank)];
  const Settings& settings = engine_.settings();
  auto link = std::make_unique<queues::Link>(links_, local_rank, neighbour.exit, settings);
  if (neighbour.has_device && neighbours_[static_cast<std::size_t>(own_rank)].has_device) {
    const auto open = [&links = *links_, worker = ucx_worker_, local_rank, &settings] {
      const std::string address = links.address_of(local_rank);
      if (address.empty())
        throw system_error{Error::transport_failure, "the other rank has no CUDA IPC"};
      return std::make_unique<ucx::Link>(worker, address, settings);
    };
    link->reach_devices(open, device_obstacle_);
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
