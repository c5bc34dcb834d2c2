#pragma once

#include <chrono>
#include <cstdint>

#include "core/intrusive_list.hpp"
#include "messaging/loop/poller.hpp"

namespace halyard::collective {

/// Decides when memory that is kept for the next collective goes back to the system: after a second
/// without use, and a communicator's also as soon as others have taken its place.
class IdleMemory {
  struct Recent;

 public:
  enum class Reason : std::uint8_t { displaced, expired };

  class Holder : public ListHook<Holder>, public ListHook<Recent> {
   public:
    /// False if some of it is still in use. If it has expired and this is true, it may have
    /// destroyed itself.
    virtual bool release(Reason reason) = 0;

   protected:
    ~Holder() = default;

   private:
    friend IdleMemory;

    std::chrono::nanoseconds last_use_{};
    /// It came back after others had been used, as in a loop over a few communicators.
    bool recurs_ = false;
    bool is_displaced_ = false;
  };

  explicit IdleMemory(messaging::Poller& poller);

  /// The holder has just been used. It will expire.
  void keep(Holder& holder);
  /// The same for a communicator, which may also displace others and be displaced.
  void keep_among_recent(Holder& holder);

  /// For a program that is seldom in the loop, so that the timer may not run.
  void release_expired() {
    if (!holders_.empty()) [[unlikely]]
      sweep_if_due();
  }

 private:
  void sweep_if_due();
  void sweep();
  void plan_sweep(std::chrono::nanoseconds now);

  messaging::Poller& poller_;
  messaging::CallbackTimer timer_;
  std::chrono::nanoseconds next_sweep_{};
  List<Holder, Holder> holders_;
  /// The latest first.
  List<Holder, Recent> recent_;
};

}  // namespace halyard::collective
