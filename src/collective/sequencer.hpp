#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "collective/by_messages/message_run.hpp"
#include "collective/commons.hpp"
#include "collective/inquiry.hpp"
#include "collective/on_node/node_run.hpp"
#include "messaging/pending.hpp"

namespace halyard::collective {

class Sequencer;

/// A user's collective operation: one call, or several in a row.
class PendingCollective : public messaging::Pending, public ListHook<> {
 public:
  void cancel(const error_code& reason) final;

 protected:
  PendingCollective(Sequencer& sequencer, detail::Completion& completion, Timeout timeout,
                    const Call& first_call, const Signature& first_signature);

  /// The call has succeeded. True if this has set up another; otherwise it must have completed.
  virtual bool on_call_done() = 0;

  Call& call() { return call_; }
  Signature& signature() { return signature_; }

 private:
  friend Sequencer;

  Call call_;
  Signature signature_;
  Sequencer& sequencer_;
  Timeout timeout_;
  bool came_too_late_ = false;
};

/// Runs a communicator's collectives, one after the other. The first failure ends all of them, on
/// all ranks.
class Sequencer final : private messaging::Service,
                        private WaitSet::Waiter,
                        private IdleMemory::Holder {
 public:
  /// `ring` is null if the cluster has no others.
  Sequencer(Job& job, const Roster& roster, protocol::Mailbox& mailbox, SharedSegment ring);
  Sequencer(const Sequencer&) = delete;
  Sequencer& operator=(const Sequencer&) = delete;
  ~Sequencer() = default;

  void add(PendingCollective& operation);

  /// For a blocking call with no timeout: runs it with no operation, if it is small and the other
  /// ranks are at hand. If not, `add_after_attempt` must follow.
  bool try_at_once(const Call& call, const Signature& signature);

  template <class Make>
  void add_after_attempt(Make make) {
    try {
      add(*make());
    } catch (const std::bad_alloc&) {
      if (is_ahead_) give_up_for(Error::out_of_memory, "it has run out of memory");
      throw;
    }
  }

  [[nodiscard]] WaitSet& waits() const { return commons_->waits; }

  void on_job_news();
  void on_notice(const Notice& notice) { inquiry_.on_notice(notice); }

  /// Aborts what is pending, and refuses all else with `later`. Calls `on_idle` when none is left.
  void close(const error_code& later, std::function<void()> on_idle);

  [[nodiscard]] const Failure& failure();

  // For the inquiry.

  /// Only the first one counts.
  void fail(const Failure& failure);
  void fail_for_the_past(int other_rank);
  [[nodiscard]] const History& history() const { return history_; }
  /// Changes whenever a call gets on.
  [[nodiscard]] std::uint64_t moves() const { return moves_; }
  /// The rank that the current call is waiting for, or `kNobody`.
  [[nodiscard]] int awaited() const;

 private:
  friend PendingCollective;

  void serve() override { drive(); }
  bool look() override { return drive(); }
  [[nodiscard]] Board::Subject subject() const override;
  bool release(IdleMemory::Reason reason) override;

  void read_notices_after_pause();
  bool drive();
  Advance advance(std::size_t& bytes);
  Advance give_up_for(const error_code& code, const std::string& cause);
  void start_stage();
  void finish_stage();
  void note_memory_use(bool is_much);
  void on_waiting();
  void on_discord(const Discord& discord);
  void give_up(const PendingCollective& operation, const error_code& reason);
  void fail_soon(const Failure& failure);
  [[nodiscard]] Failure settled_failure() const;
  void halt();
  void stop();
  void wind_down();

  Job& job_;
  const Roster& roster_;
  protocol::Mailbox& mailbox_;
  std::shared_ptr<Board> board_;
  std::shared_ptr<Commons> commons_;
  std::optional<Ring> ring_;
  std::unique_ptr<NodeRun> node_run_;
  MessageRun message_run_;
  Inquiry inquiry_;

  List<PendingCollective> queue_;
  Stages planner_;
  /// What is left of the first operation's call. Empty if that has not started.
  std::span<const Stage> stages_;
  bool stage_runs_ = false;
  /// `try_at_once` has published the next call.
  bool is_ahead_ = false;
  bool was_displaced_ = false;
  messaging::Clock::time_point last_start_;
  History history_;
  std::uint64_t moves_ = 0;
  /// The call cannot go on, but the reason is not yet settled.
  bool halted_ = false;
  int differing_rank_ = kNobody;  // In some earlier call.
  Failure likely_failure_;
  messaging::CallbackTimer settling_;
  Failure failure_;
  /// What this rank's pending operations end with, if that is not the failure.
  error_code own_reason_;
  std::function<void()> on_idle_;
};

}  // namespace halyard::collective
