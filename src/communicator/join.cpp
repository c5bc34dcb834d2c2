// Joining a job: runs the wire-up on a background thread, and makes the world communicator.

#include <stdio_ext.h>
#include <sys/epoll.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <halyard/memory/device.hpp>
#include <list>
#include <utility>

#include "communicator/state.hpp"
#include "core/asio_errors.hpp"
#include "core/background.hpp"
#include "core/log.hpp"
#include "messaging/adapters.hpp"
#include "transport/ucx/tuning.hpp"

namespace halyard::communicator {
namespace {

using namespace std::chrono_literals;

// Added to the join's timeout, so that the launcher's timeout, whose error says more, comes first.
constexpr auto kSlack = 1500ms;

bool shares_memory(const Settings& settings) {
  return settings.shared_memory_collectives && settings.shared_memory_peers != 0 &&
         ucx::shared_memory_obstacle(settings).empty();
}

// When one rank fails the launcher kills the others, whose buffered lines would be lost. Programs
// rely on seeing them, because Open MPI and MPICH also keep lines from staying in the buffer.
void write_output_by_lines() {
  constinit static std::atomic<bool> done = false;
  const bool unbuffered = ::__fbufsize(stdout) == 1;
  if (done.exchange(true) || unbuffered || ::__flbf(stdout) != 0) return;
  // Given no new buffer, glibc would not notice every line's end in a stream that has been used.
  static std::array<char, BUFSIZ> buffer;
  std::ignore = std::setvbuf(stdout, buffer.data(), _IOLBF, buffer.size());
}

class Joiner final : public Resource, private DeferredTask {
 public:
  Joiner(messaging::Engine& engine, Request& request, std::chrono::nanoseconds timeout)
      : engine_{engine},
        notices_{std::make_unique<protocol::Mailbox>(engine.matcher())},
        mailboxes_{std::make_unique<Mailboxes>(engine.matcher())},
        wire_up_{[own = applicant(), variables = bootstrap::Environment{},
                  deadline = Clock::now() + timeout]() mutable {
          own.has_device = Device::count() != 0;  // Here, because it may load the driver.
          return wire_up(own, variables, deadline);
        }},
        watch_{engine.poller(), [this] { on_wire_up(); }} {
    watch_.start(wire_up_.descriptor(), EPOLLIN);
    pending_ = new DelegatedPending{engine, request, timeout + kSlack,
                                    [this](const error_code& reason) { cancel(reason); }};
  }

  void shut_down() override { finish(aborted()); }

  void cancel(const error_code& reason) {
    if (reason != timed_out()) return finish(reason);
    const auto first = std::ranges::find(neighbours_, false, &Neighbour::is_done);
    finish(explained(reason, first == neighbours_.end()
                                 ? "the launcher did not bring all ranks together in time"
                                 : concat("timed out connecting to rank ", first->rank,
                                          ": is a firewall in the way?")));
  }

 private:
  struct Neighbour final : job::ConnectionTable::Waiter {
    Neighbour(Joiner& its_joiner, int its_rank) : joiner{its_joiner}, rank{its_rank} {}

    void on_connection(Connection* connection) override {
      is_done = true;
      failed = connection == nullptr;
      joiner.engine_.loop().defer(joiner);
    }

    Joiner& joiner;
    int rank;
    bool is_done = false;
    bool failed = false;
  };

  [[nodiscard]] job::Applicant applicant() const {
    const Settings& settings = engine_.settings();
    return {.notices = notices_->id(),
            .world = mailboxes_->ids(),
            .ring_size = shares_memory(settings) ? collective::Ring::segment_size : nullptr,
            .wants_tcp =
                settings.shared_memory_peers == 0 || !ucx::shared_memory_obstacle(settings).empty(),
            .wants_queues = settings.transport != TransportChoice::ucx,
            .credit = settings.credit_bytes,
            .network = {ucx::user_setting(settings, "NET_DEVICES"), settings.connect_timeout}};
  }

  void on_wire_up() {
    watch_.stop();
    try {
      job::WireUp all = wire_up_.result();
      job_ = std::make_shared<job::Job>(engine_, all);
      engine_.resources().adopt(job_);
      std::vector<job::Group::Member> members;
      members.reserve(static_cast<std::size_t>(job_->size()));
      for (int rank = 0; rank < job_->size(); ++rank)
        members.push_back({rank, job_->peer_info(rank).world});
      job::Group group{*job_, std::move(members)};
      auto ring = ring_in(std::move(all.ring), group);
      world_ = CommunicatorState::create(
          std::make_shared<collective::JobResources>(job_, std::move(notices_)), std::move(group),
          std::move(mailboxes_), std::move(ring));
    } catch (const system_error& error) {
      return finish(explained(error));
    }
    if (job_->size() > 1) write_output_by_lines();
    // Each rank connects to the next and the previous one, so that some rank sees any death and can
    // tell the others.
    const int rank = job_->rank();
    for (const int next : {(rank + 1) % job_->size(), (rank + job_->size() - 1) % job_->size()}) {
      if (job_->peer_info(next).cluster == job_->peer_info(rank).cluster) continue;
      job_->connections().connect(next, neighbours_.emplace_back(*this, next));
    }
    run_deferred();
  }

  void run_deferred() override {
    if (const auto first = std::ranges::find(neighbours_, true, &Neighbour::failed);
        first != neighbours_.end()) {
      const auto death = job_->first_death([](int /*rank*/) { return true; })
                             .value_or(job::Membership::Death{first->rank, "it has gone"});
      return finish(
          explained(Error::peer_lost, concat("rank ", death.rank, " died or cannot be reached",
                                             death.cause.empty() ? "" : ": ", death.cause)));
    }
    if (std::ranges::all_of(neighbours_, &Neighbour::is_done)) finish({});
  }

  void finish(const error_code& error) {
    if (pending_ == nullptr) return;
    if (error && error != aborted()) log(LogLevel::warn, "cannot join the job: ", error.message());
    watch_.stop();
    neighbours_.clear();
    leave_list<DeferredTask>(*this);
    // On failure, `world_` is instead destroyed with this object, between the loop's steps.
    if (!error) pending_->result<Communicator>() = std::move(world_);
    std::exchange(pending_, nullptr)->complete(error);
    engine_.resources().retire(*this);
  }

  messaging::Engine& engine_;
  std::unique_ptr<protocol::Mailbox> notices_;
  std::unique_ptr<Mailboxes> mailboxes_;
  Background<job::WireUp> wire_up_;
  Watch watch_;
  Pending* pending_ = nullptr;
  std::shared_ptr<job::Job> job_;
  Communicator world_;
  std::list<Neighbour> neighbours_;
};

}  // namespace
}  // namespace halyard::communicator

namespace halyard::detail {

Object* JoinDescriptor::target_of(const Worker& worker) { return HandleAccess::state_of(worker); }

void submit(JoinDescriptor& descriptor, Request& request) {
  messaging::Engine& engine = descriptor.target->engine;
  if (engine.is_shut_down()) return engine.complete(request, Error::worker_closed);
  const Timeout timeout = descriptor.options.timeout;
  engine.resources().adopt(std::make_shared<communicator::Joiner>(
      engine, request, timeout.limited() ? timeout.duration() : engine.settings().join_timeout));
}

std::string describe(const JoinDescriptor& /*descriptor*/) { return "join"; }

HALYARD_INSTANTIATE(JoinDescriptor);

}  // namespace halyard::detail
