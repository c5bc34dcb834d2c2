#pragma once

#include <boost/intrusive/set.hpp>
#include <memory>

#include "collective/job/board.hpp"
#include "messaging/loop/loop.hpp"

namespace halyard::collective {

/// A job's operations that wait for other ranks in shared memory. It polls the newest and those
/// that get on. The others are parked, and cost nothing until the awaited rank marks their topic.
class WaitSet final : private messaging::Polled, private messaging::Service {
  using ParkedHook =
      boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

 public:
  class Waiter : public ListHook<Waiter>, public ParkedHook {
   public:
    /// True if it got on. Only then may it have destroyed itself.
    virtual bool look() = 0;

    /// What the last look waited for. No watchers if that is not another rank.
    [[nodiscard]] virtual Board::Subject subject() const = 0;

   protected:
    ~Waiter() = default;

   private:
    friend WaitSet;

    Board::Topic topic_ = 0;
    unsigned idle_looks_ = 0;
  };

  WaitSet(messaging::Loop& loop, std::shared_ptr<Board> board);
  WaitSet(const WaitSet&) = delete;
  WaitSet& operator=(const WaitSet&) = delete;
  ~WaitSet() = default;

  /// Until `remove`. It is polled again if it was parked.
  void add(Waiter& waiter) {
    if (in_list<Waiter>(waiter)) return;
    waiter.ParkedHook::unlink();
    waiter.idle_looks_ = 0;
    polled_.push_back(waiter);
    loop_.keep_polling(*this);
    // A program that starts thousands must not leave their parking to its next message.
    if (++added_since_poll_ > kMostPolled) [[unlikely]]
      loop_.request(*this);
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
    using type = Board::Topic;  // NOLINT(readability-identifier-naming): Boost's name
    type operator()(const Waiter& waiter) const { return waiter.topic_; }
  };

  void serve() override { poll(); }
  bool poll() override;
  void ask_for_wake_up() override;
  void unpark_marked();
  bool poll_each(bool sleeps);
  bool watch_and_look(Waiter& waiter, bool parks);

  messaging::Loop& loop_;
  std::shared_ptr<Board> board_;
  messaging::Watch bell_;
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

}  // namespace halyard::collective
