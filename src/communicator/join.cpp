// Joining a job: runs the wire-up on a background thread, and makes the world communicator.

#include "communicator/join.hpp"

#include <stdio_ext.h>
#include <sys/epoll.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <halyard/memory/device.hpp>
#include <list>
#include <utility>

#include "bootstrap/admission.hpp"
#include "bootstrap/store_meeting.hpp"
#include "core/asio_errors.hpp"
#include "core/background.hpp"
#include "core/log.hpp"
#include "messaging/adapters.hpp"
#include "transport/ucx/tuning.hpp"

namespace halyard::communicator {
namespace {

/// Meets the other ranks and runs the wire-up. It blocks, and may outlast the join.
using Meet =
    std::function<job::WireUp(const job::Applicant&, bootstrap::Deadline, const std::stop_token&)>;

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
  Joiner(messaging::Engine& engine, Request& request, std::chrono::nanoseconds timeout, Meet meet)
      : engine_{engine},
        notices_{std::make_unique<protocol::Mailbox>(engine.matcher())},
        mailboxes_{std::make_unique<Mailboxes>(engine.matcher())},
        wire_up_{[own = applicant(), meet = std::move(meet), stop = stop_.get_token(),
                  deadline = Clock::now() + timeout]() mutable {
          own.has_device = Device::count() != 0;  // Here, because it may load the driver.
          // What it holds, such as the program's store, goes before the join completes.
          return std::exchange(meet, nullptr)(own, deadline, stop);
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
                                 ? "the ranks did not all come together in time"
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
            .network = network_of(engine_)};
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
    stop_.request_stop();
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
  std::stop_source stop_;
  Background<job::WireUp> wire_up_;
  Watch watch_;
  Pending* pending_ = nullptr;
  std::shared_ptr<job::Job> job_;
  Communicator world_;
  std::list<Neighbour> neighbours_;
};

void start_joiner(messaging::Engine& engine, Request& request, std::chrono::nanoseconds timeout,
                  Meet meet) {
  engine.resources().adopt(std::make_shared<Joiner>(engine, request, timeout, std::move(meet)));
}

void require_of_options(bool holds, const std::string& rule) {
  if (!holds) throw system_error{Error::bad_argument, rule};
}

void join_launcher(messaging::Engine& engine, Request& request, std::chrono::nanoseconds timeout) {
  const bootstrap::Environment variables;
  if (bootstrap::is_replacement(variables))
    return start_join(engine, request, timeout, bootstrap::restart_ticket(variables), true);
  start_joiner(engine, request, timeout, [variables](const auto& own, auto deadline, const auto&) {
    return wire_up(own, variables, deadline);
  });
}

void join_as_rank(messaging::Engine& engine, Request& request, std::chrono::nanoseconds timeout,
                  const JoinOptions& options) {
  require_of_options(options.rank >= 0 && options.rank < options.size,
                     concat("a job of size ", options.size, " has no rank ", options.rank));
  require_of_options(options.address.empty() ? options.store || options.size == 1 : !options.store,
                     "a join with a rank needs either an address or a store");
  const std::optional<HostAndPort> address = parse_address(options.address);
  require_of_options(
      options.address.empty() || (address && !address->host.empty() && address->port != 0),
      concat("'", options.address, "' is not an address such as node7:7000"));
  if (options.size == 1) return start_join(engine, request, timeout, bootstrap::Meeting{}, {});
  if (address && !options.store) {
    return start_join(
        engine, request, timeout,
        bootstrap::Meeting::at(*address, options.rank, options.size, options.key, options.name),
        {});
  }
  start_joiner(engine, request, timeout, [options](const auto& own, auto limit, const auto& stop) {
    job::WireUp result;
    bootstrap::meet_by_store(options, own.network, limit, stop,
                             [&](auto& exchange) { result = wire_up(own, exchange, limit); });
    return result;
  });
}

void join_with(messaging::Engine& engine, Request& request, const JoinOptions& options) {
  const std::chrono::nanoseconds timeout = join_timeout(engine, options.timeout);
  const bool names_rank = options.rank != -1 || options.size != 0 || !options.address.empty() ||
                          options.store || !options.name.empty() ||
                          !detail::KeyAccess::is_default(options.key);
  if (options.ticket.empty()) {
    return names_rank ? join_as_rank(engine, request, timeout, options)
                      : join_launcher(engine, request, timeout);
  }
  require_of_options(!names_rank, "a join with a ticket takes no other option but a timeout");
  const auto ticket = bootstrap::Venue::parse(trim(options.ticket));
  if (!ticket) throw system_error{Error::bad_argument, "the ticket is not an invitation's"};
  start_join(engine, request, timeout, *ticket, false);
}

}  // namespace

std::chrono::nanoseconds join_timeout(const messaging::Engine& engine, Timeout given) {
  return given.limited() ? given.duration() : engine.settings().join_timeout;
}

bootstrap::Network network_of(const messaging::Engine& engine) {
  return {ucx::user_setting(engine.settings(), "NET_DEVICES"), engine.settings().connect_timeout};
}

void start_join(messaging::Engine& engine, Request& request, std::chrono::nanoseconds timeout,
                bootstrap::Meeting meeting, std::optional<int> process_number) {
  start_joiner(engine, request, timeout,
               [meeting = std::move(meeting), process_number](job::Applicant own, auto deadline,
                                                              const auto& stop) mutable {
                 own.process_number = process_number;
                 meeting.stop = stop;
                 job::WireUp result;
                 bootstrap::with_exchange(meeting, own.network, deadline, [&](auto& exchange) {
                   result = wire_up(own, exchange, deadline);
                 });
                 return result;
               });
}

}  // namespace halyard::communicator

bool halyard::is_replacement() { return bootstrap::is_replacement({}); }

namespace halyard::detail {

Object* JoinDescriptor::target_of(const Worker& worker) { return HandleAccess::state_of(worker); }

void submit(JoinDescriptor& descriptor, Request& request) {
  messaging::Engine& engine = descriptor.target->engine;
  if (engine.is_shut_down()) return engine.complete(request, Error::worker_closed);
  if (descriptor.names_queue) refuse_queue();
  communicator::join_with(engine, request, descriptor.options);
}

std::string describe(const JoinDescriptor& /*descriptor*/) { return "join"; }

HALYARD_INSTANTIATE(JoinDescriptor);

}  // namespace halyard::detail
