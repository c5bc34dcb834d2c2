#pragma once

#include <memory>
#include <vector>

#include "progress/scheduler.hpp"

namespace halyard::transfer {

class Registration;

/// The workers that serve a region beside its first, whose lock protects this. It never waits for
/// their locks, because their handlers may be waiting for that one.
class OtherWorkers {
 public:
  struct Member {
    std::shared_ptr<Scheduler> keep_alive;
    /// It needs its own worker's lock.
    std::shared_ptr<Registration> registration;
  };

  [[nodiscard]] const std::vector<Member>& members() const { return members_; }
  void add(const Member& member) { members_.push_back(member); }
  void remove(const Registration& registration);

  /// Has each worker revoke the region, now or soon.
  void revoke() const;
  /// After `revoke`, and repeatedly: whether none of them uses the memory any more. Throws what one
  /// of their waits has failed with.
  bool have_ended();

 private:
  struct Wait;

  static void urge(const Member& member, const std::shared_ptr<Wait>& wait);

  std::vector<Member> members_;
  /// One for each member, while their ends are awaited.
  std::vector<std::shared_ptr<Wait>> waits_;
};

}  // namespace halyard::transfer
