#pragma once

#include <boost/intrusive/set.hpp>
#include <memory>

#include "job/node_control_block.hpp"
#include "progress/loop.hpp"

namespace halyard::job {

/// A job's operations that wait for other ranks in shared memory. It polls the newest and those
/// that make progress. The others are parked, and cost nothing until the awaited rank marks their
/// topic.
class WaitSet final : private Polled, private DeferredTask {
  using ParkedHook =
      boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

 public:
  class Waiter : public ListHook<Waiter>, public ParkedHook {
   public:
    /// Checks what it waits for. True if it made progress; only then may it have destroyed itself.
    virtual bool look() = 0;

    /// What the last `look` waited for. `watchers` is null if that is not another rank.
    [[nodiscard]] virtual NodeControlBlock::Subject subject() const = 0;

   protected:
    ~Waiter() = default;

   private:
    friend WaitSet;

    NodeControlBlock::Topic topic_ = 0;
    unsigned idle_looks_ = 0;
  };

  WaitSet(Loop& loop, std::shared_ptr<NodeControlBlock> control_block);

  /// Polls or parks the waiter until `remove`. A parked one is polled again.
  void add(Waiter& waiter) {
    if (in_list<Waiter>(waiter)) return;
    waiter.ParkedHook::unlink();
    waiter.idle_looks_ = 0;
    polled_.push_back(waiter);
    loop_.keep_polling(*this);
    // Parks waiters as they come, or the next message would pay for parking thousands at once.
    if (++added_since_poll_ > kMostPolled) [[unlikely]]
      loop_.defer(*this);
  }

  void remove(Waiter& waiter) {
    leave_list<Waiter>(waiter);
    waiter.ParkedHook::unlink();
    if (!polled_.empty() || !due_.empty()) return;
    added_since_poll_ = 0;
    if (parked_.empty()) leave_list<Polled>(*this);
  }

 private:
  // Parking costs both ranks a few cache misses, so this many waiters are first polled for a while.
  static constexpr std::size_t kMostPolled = 8;
  static constexpr unsigned kLooksBeforeParking = 64;

  struct TopicOf {
    using type = NodeControlBlock::Topic;  // NOLINT(readability-identifier-naming): Boost's name
    type operator()(const Waiter& waiter) const { return waiter.topic_; }
  };

  void run_deferred() override { poll(); }
  bool poll() override;
  void ask_for_wake_up() override;
  void unpark_marked();
  bool poll_each(bool sleeps);
  bool watch_and_look(Waiter& waiter, bool parks);

  Loop& loop_;
  std::shared_ptr<NodeControlBlock> control_block_;
  Watch doorbell_;
  /// The newest last.
  List<Waiter, Waiter> polled_;
  /// Those that the current poll has yet to look at.
  List<Waiter, Waiter> due_;
  boost::intrusive::multiset<Waiter, boost::intrusive::key_of_value<TopicOf>,
                             boost::intrusive::constant_time_size<false>>
      parked_;
  std::size_t added_since_poll_ = 0;
  bool is_about_to_sleep_ = false;
};

}  // namespace halyard::job
