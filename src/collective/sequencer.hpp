#pragma once

#include <functional>
#include <memory>
#include <set>

#include "collective/absence_watch.hpp"
#include "collective/failure_agreement.hpp"
#include "collective/job_resources.hpp"
#include "collective/pipeline.hpp"
#include "collective/stall_detector.hpp"
#include "progress/pending.hpp"

namespace halyard::collective {

class Sequencer;

/// A user's collective operation: one call, or several in a row.
class PendingCollective : public Pending, public ListHook<> {
 public:
  void cancel(const error_code& reason) final;
  void on_queue_turn() final;
  [[nodiscard]] Inquirer* inquirer() const final;
  void outline_end(trace::Event& event) final { event.number = number_; }

 protected:
  PendingCollective(Sequencer& sequencer, Request& request, Timeout timeout, const Call& first_call,
                    const Signature& first_signature);

  /// Called on success. Returns true if it has set up another call, and otherwise must complete.
  virtual bool on_call_done() = 0;

  Call& call() { return call_; }
  Signature& signature() { return signature_; }
  /// Keeps the call, and those behind it, from starting before `on_queue_turn`.
  void hold() { is_held_ = true; }

 private:
  friend Sequencer;

  Call call_;
  Signature signature_;
  Sequencer& sequencer_;
  Timeout timeout_;
  /// Of its latest call, from 1. Zero until that starts.
  std::uint64_t number_ = 0;
  bool came_too_late_ = false;
  bool is_held_ = false;
};

/// A collective that runs beside the others instead of in their order. It uses their mailbox, with
/// tags from `kFirstTag` on, and so fails with them.
class ConcurrentCollective : public ListHook<ConcurrentCollective> {
 public:
  static constexpr MessageId kFirstTag = 256;

  /// Ends the operation. It must not use the communicator afterwards.
  virtual void abandon(const error_code& error) = 0;
  /// Adds the ranks that have yet to do their part.
  virtual void add_awaited_to(std::set<int>& ranks) const = 0;

  /// For the `AbsenceWatch`: its timer has run out since this began.
  bool has_waited_long = false;

 protected:
  ~ConcurrentCollective() = default;
};

/// Runs a communicator's collectives, one after the other. The first failure ends all of them, on
/// all ranks.
class Sequencer final : private DeferredTask,
                        private job::WaitSet::Waiter,
                        private IdleMemory::Holder {
 public:
  /// `ring` is null if this rank is alone in its cluster.
  Sequencer(JobResources& resources, const job::Group& group, protocol::Mailbox& mailbox,
            std::unique_ptr<Ring> ring);
  Sequencer(const Sequencer&) = delete;
  Sequencer& operator=(const Sequencer&) = delete;
  ~Sequencer() = default;

  void add(PendingCollective& operation);

  /// Runs a call of one ring step without a `PendingCollective`, if the other ranks have published
  /// theirs or, with `waits`, do so within a moment. If it returns false, the call may have been
  /// published, and `add_after_attempt` must follow.
  bool try_inline(const Call& call, const Signature& signature, bool waits);

  template <class Make>
  void add_after_attempt(Make make) {
    try {
      add(*make());
    } catch (const std::bad_alloc&) {
      if (is_ahead_) give_up_for(Error::out_of_memory, "it has run out of memory");
      throw;
    }
  }

  void on_job_news();

  /// Aborts pending calls and fails new ones with `later`. Calls `on_idle` when none is pending.
  void close(const error_code& later, std::function<void()> on_idle);

  [[nodiscard]] const Failure& failure();

  void fail(const Failure& failure) { agreement_.propose(failure); }
  /// Like `fail`, but it also takes the place of an earlier failure.
  void revoke(const Failure& revocation) { agreement_.impose(revocation); }

  /// Fails because this rank cannot take part in the call that is named.
  void fail_for_own(const char* name, const error_code& cause);

  /// Fails because this rank's call was cancelled, or has timed out while it waited for `late`.
  void give_up(const char* name, int late, const error_code& reason);
  /// Fails unless another cause becomes known in a moment.
  void fail_soon_for_leave_of(int rank);
  /// Makes sure that `rank` hears of the failure, although it may be in no call that reads the
  /// ring.
  void report_failure_to(int rank);

  /// In the order of their starts. None may be added after a failure.
  List<ConcurrentCollective, ConcurrentCollective>& concurrent() { return concurrent_; }
  /// Call when one of them has to wait.
  void watch_concurrent() { absence_watch_.watch(); }
  [[nodiscard]] protocol::Mailbox& mailbox() const { return mailbox_; }

  [[nodiscard]] const History& history() const { return history_; }
  /// Changes whenever a call makes progress.
  [[nodiscard]] std::uint64_t moves() const { return moves_; }
  /// The rank that the current call is waiting for, or `kNobody`.
  [[nodiscard]] int awaited() const;
  /// The number that a new call would get, from 1. Zero if calls are pending.
  [[nodiscard]] std::uint64_t next_number() const {
    return queue_.empty() ? history_.calls() + 1 : 0;
  }
  void list_operations(std::vector<Reporter::Entry>& entries, std::size_t most);

 private:
  friend PendingCollective;

  void run_deferred() override { drive(); }
  bool look() override { return drive(); }
  [[nodiscard]] job::NodeControlBlock::Subject subject() const override;
  bool release(IdleMemory::Reason reason) override;

  void read_notices_after_pause();
  bool drive();
  Advance advance(std::size_t& bytes);
  Advance advance_traced(std::size_t& bytes);
  Advance give_up_for(const error_code& code, const std::string& cause);
  void start_call();
  void finish_call();
  void note_memory_use(bool is_much) {
    if (is_much) resources_.idle_memory.keep_among_recent(*this);
    resources_.idle_memory.release_expired();
  }
  void on_waiting();
  void on_mismatch(const Mismatch& mismatch);
  void give_up(const PendingCollective& operation, const error_code& reason);
  [[nodiscard]] bool has_failed() const { return agreement_.failure().error.failed(); }
  void halt();
  void stop();
  void wind_down();

  JobResources& resources_;
  job::Job& job_;
  Loop& loop_ = job_.engine().loop();
  trace::Recorder* recorder_ = job_.engine().recorder();
  const job::Group& group_;
  protocol::Mailbox& mailbox_;
  std::shared_ptr<job::NodeControlBlock> control_block_;
  std::unique_ptr<Ring> ring_;
  /// `ring_` if it spans all ranks. Null otherwise, and once the collectives have halted.
  Ring* inline_ring_ = group_.leaders().size() == 1 ? ring_.get() : nullptr;
  StallDetector stall_detector_;
  FailureAgreement agreement_;

  List<PendingCollective> queue_;
  /// `try_inline` has published the next call.
  bool is_ahead_ = false;
  bool was_displaced_ = false;
  /// It was closed with no call under way and no failure, so its ring can serve again.
  bool has_ended_cleanly_ = false;
  Clock::time_point last_start_;
  History history_;
  std::uint64_t moves_ = 0;
  /// The call cannot go on, but the reason is not yet settled.
  bool halted_ = false;

  /// If set, this rank's pending operations end with this instead of the agreed failure.
  error_code own_reason_;
  std::function<void()> on_idle_;
  Pipeline pipeline_;
  List<ConcurrentCollective, ConcurrentCollective> concurrent_;
  std::set<int> reported_to_;
  AbsenceWatch absence_watch_{resources_, group_, *this};
};

// Inline, so that a caller that knows the collective compiles only the branches that it needs.
inline bool Sequencer::try_inline(const Call& call, const Signature& signature, bool waits) {
  if (inline_ring_ == nullptr || !queue_.empty() || call.uneven || !call.reducer.is_built_in())
    return false;
  Ring& ring = *inline_ring_;
  const Lanes lanes = Lanes::of(call);
  const std::size_t part = Lanes::longest_part(call);
  const RingStep<true> step{ring, call, lanes, Lanes::size_in_one_step(part)};
  if (part * lanes.count > Lanes::kMostInOneStep || Planner::is_too_wide(call) ||
      Planner::reduces_in_shares(call) || ring.has_failure() ||
      ring.blocker(step.size(), lanes.publishes) != kNobody) {
    return false;
  }

  const CollectiveHeader header = history_.add(signature);
  std::byte* const payload = ring.open(step.size());
  if (lanes.publishes) {
    step.fill(payload);
    ring.publish(header, 0);
  }
  ++moves_;
  loop_.note_send();

  if (loop_.yields()) control_block_->notify(ring.own_subject());
  note_memory_use(ring.has_used_much());  // Done while the others' data is on its way.

  int next = lanes.first_source;
  const auto has_heard_all = [&] {
    return step.hear(next, lanes.end_of_sources, header) == Advance::done;
  };
  const bool is_late = !has_heard_all() && !(waits && loop_.wait_briefly(has_heard_all));
  if (is_late) {
    is_ahead_ = true;
  } else {
    const OwnPart own = OwnPart::of(call, lanes);
    copy_bytes(own.to, own.from, own.size);
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): written before it is read
    alignas(std::max_align_t) std::array<std::byte, Lanes::kMostInOneStep> partial;
    step.consume([&](std::size_t /*size*/) { return partial.data(); });
  }
  control_block_->notify(ring.own_subject());
  return !is_late;
}

}  // namespace halyard::collective
