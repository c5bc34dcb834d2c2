#pragma once

#include <chrono>
#include <cstdint>

#include "core/intrusive_list.hpp"
#include "progress/poller.hpp"

namespace halyard::collective {

/// Decides when memory that is kept for the next collective goes back to the system: after a second
/// without use, and a communicator's also as soon as others have taken its place.
class IdleMemory {
  struct Recent;

 public:
  enum class Reason : std::uint8_t { displaced, expired };

  class Holder : public ListHook<Holder>, public ListHook<Recent> {
   public:
    /// Frees the idle memory, and returns false if some is still in use. An expired holder that
    /// returns true may have destroyed itself.
    virtual bool release(Reason reason) = 0;

   protected:
    ~Holder() = default;

   private:
    friend IdleMemory;

    std::chrono::nanoseconds last_use_{};
    /// The holder was used again after others, as in a loop over a few communicators.
    bool recurs_ = false;
    bool is_displaced_ = false;
  };

  explicit IdleMemory(Poller& poller);

  /// Notes that `holder` has just been used, and restarts its time to expiry.
  void keep(Holder& holder);
  /// Like `keep`, for a communicator, which may also displace others and be displaced.
  void keep_among_recent(Holder& holder);

  /// Sweeps without the timer, which may not fire in a program that seldom enters the loop.
  void release_expired() {
    if (!holders_.empty()) [[unlikely]]
      sweep_if_due();
  }

 private:
  void sweep_if_due();
  void sweep();
  void plan_sweep(std::chrono::nanoseconds now);

  Poller& poller_;
  CallbackTimer timer_;
  std::chrono::nanoseconds next_sweep_{};
  List<Holder, Holder> holders_;
  /// Most recently used first.
  List<Holder, Recent> recent_;
};

}  // namespace halyard::collective
