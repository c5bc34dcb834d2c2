// From a process to a rank.

#include <stdio_ext.h>
#include <sys/epoll.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <list>
#include <utility>

#include "collective/group.hpp"
#include "collective/operations.hpp"
#include "core/asio_errors.hpp"
#include "core/background.hpp"
#include "core/log.hpp"

namespace halyard::collective {
namespace {

using namespace std::chrono_literals;

// The launcher's own timeout says more, so it gets to come first.
constexpr auto kSlack = 1500ms;

class Joiner;

class PendingJoin final : public messaging::Pending {
 public:
  PendingJoin(messaging::Engine& engine, detail::Completion& completion, Timeout timeout,
              Joiner& joiner)
      : Pending{engine, completion, timeout}, joiner_{joiner} {}

  void cancel(const error_code& reason) override;

  void finish(const error_code& error, Communicator world) {
    result<Communicator>() = std::move(world);
    complete(error);
  }

 private:
  Joiner& joiner_;
};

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

class Joiner final : public messaging::Resource, private messaging::Service {
 public:
  Joiner(messaging::Engine& engine, detail::Completion& completion,
         std::chrono::nanoseconds timeout)
      : engine_{engine},
        notices_{std::make_unique<protocol::Mailbox>(engine.matcher())},
        mailboxes_{std::make_unique<Mailboxes>(engine.matcher())},
        meeting_{
            [own = Card{.notices = notices_->id(), .world = mailboxes_->ids(), .addresses = {}},
             shares = shares_memory(engine.settings()), variables = bootstrap::Environment{},
             deadline = messaging::Clock::now() + timeout] {
              return muster(own, shares, variables, deadline);
            }},
        watch_{engine.loop().poller(), [this] { on_muster(); }} {
    watch_.start(meeting_.descriptor(), EPOLLIN);
    pending_ = new PendingJoin{engine, completion, timeout + kSlack, *this};
  }

  void shut_down() override { finish(aborted()); }

  void cancel(const error_code& reason) {
    if (reason != timed_out()) return finish(reason);
    const auto first = std::ranges::find(calls_, false, &Call::over);
    finish(explained(reason, first == calls_.end()
                                 ? "the launcher did not bring all ranks together in time"
                                 : concat("timed out connecting to rank ", first->rank,
                                          ": is a firewall in the way?")));
  }

 private:
  struct Call final : Mesh::Waiter {
    Call(Joiner& its_joiner, int its_rank) : joiner{its_joiner}, rank{its_rank} {}

    void on_connection(Connection* connection) override {
      over = true;
      failed = connection == nullptr;
      joiner.engine_.loop().request(joiner);
    }

    Joiner& joiner;
    int rank;
    bool over = false;
    bool failed = false;
  };

  void on_muster() {
    watch_.stop();
    try {
      Muster all = meeting_.result();
      job_ = std::make_shared<Job>(engine_, all, std::move(notices_));
      engine_.adopt(job_);
      std::vector<Roster::Member> members;
      members.reserve(static_cast<std::size_t>(job_->size()));
      for (int rank = 0; rank < job_->size(); ++rank)
        members.push_back({rank, job_->card(rank).world});
      world_ = Group::create(job_, {*job_, std::move(members)}, std::move(mailboxes_),
                             std::move(all.ring));
    } catch (const system_error& error) {
      return finish(explained(error));
    }
    if (job_->size() > 1) write_output_by_lines();
    // The ranks form a circle, so that each one's death is seen by some other, and can be passed
    // on.
    const int rank = job_->rank();
    for (const int next : {(rank + 1) % job_->size(), (rank + job_->size() - 1) % job_->size()}) {
      if (job_->card(next).cluster == job_->card(rank).cluster) continue;
      job_->mesh().connect(next, calls_.emplace_back(*this, next));
    }
    serve();
  }

  void serve() override {
    if (const auto first = std::ranges::find(calls_, true, &Call::failed); first != calls_.end()) {
      const Job::Death death = job_->death().value_or(Job::Death{first->rank, "it has gone"});
      return finish(
          explained(Error::peer_lost, concat("rank ", death.rank, " died or cannot be reached",
                                             death.cause.empty() ? "" : ": ", death.cause)));
    }
    if (std::ranges::all_of(calls_, &Call::over)) finish({});
  }

  void finish(const error_code& error) {
    if (pending_ == nullptr) return;
    if (error && error != aborted()) log(LogLevel::warn, "cannot join the job: ", error.message());
    watch_.stop();
    calls_.clear();
    leave_list<Service>(*this);
    // After a failure, the world goes with this object, at a quieter moment.
    std::exchange(pending_, nullptr)->finish(error, error ? Communicator{} : std::move(world_));
    engine_.retire(*this);
  }

  messaging::Engine& engine_;
  std::unique_ptr<protocol::Mailbox> notices_;
  std::unique_ptr<Mailboxes> mailboxes_;
  Background<Muster> meeting_;
  messaging::Watch watch_;
  PendingJoin* pending_ = nullptr;
  std::shared_ptr<Job> job_;
  Communicator world_;
  std::list<Call> calls_;
};

void PendingJoin::cancel(const error_code& reason) { joiner_.cancel(reason); }

}  // namespace

void begin(detail::JoinRequest& request, detail::Completion& completion) {
  messaging::Engine& engine = request.target->engine;
  if (engine.is_shut_down()) return conclude(engine, completion, Error::worker_closed);
  const Timeout timeout = request.options.timeout;
  engine.adopt(std::make_shared<Joiner>(
      engine, completion, timeout.limited() ? timeout.duration() : engine.settings().join_timeout));
}

}  // namespace halyard::collective
