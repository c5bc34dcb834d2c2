#pragma once

#include <memory>
#include <vector>

#include "progress/scheduler.hpp"

namespace halyard::transfer {

class Registration;

/// The workers that serve a region beside its first, whose lock protects this. It never waits for
/// their locks, because their handlers may be waiting for that one.
///
/// It keeps none of them alive. A worker holds its registration while it serves the region or a
/// peer uses it, so one that has gone needs no revocation.
class OtherWorkers {
 public:
  struct Member {
    std::shared_ptr<Scheduler> worker;
    /// It needs its own worker's lock.
    std::shared_ptr<Registration> registration;
  };

  [[nodiscard]] std::vector<Member> members() const;
  void add(const Member& member);

  /// Has each worker revoke the region, now or soon.
  void revoke() const;
  /// After `revoke`, and repeatedly: whether none of them uses the memory any more. Throws what one
  /// of their waits has failed with.
  bool have_ended();

 private:
  struct Wait;

  struct Entry {
    /// Its registration is null if the member has gone.
    [[nodiscard]] Member lock() const;

    std::weak_ptr<Scheduler> worker;
    std::weak_ptr<Registration> registration;
    std::shared_ptr<Wait> wait;
  };

  static void urge(const Member& member, const std::shared_ptr<Wait>& wait);

  std::vector<Entry> entries_;
};

}  // namespace halyard::transfer
