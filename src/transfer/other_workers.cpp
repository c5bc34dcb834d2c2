#include "transfer/other_workers.hpp"

#include <atomic>
#include <utility>

#include "transfer/registration.hpp"

namespace halyard::transfer {

struct OtherWorkers::Wait {
  /// Only the other worker uses it.
  bool has_begun = false;
  /// A chore for the other worker has not run yet.
  std::atomic<bool> is_urged = false;
  /// Once this is true, the first worker may read `error`.
  std::atomic<bool> has_ended = false;
  error_code error;
};

OtherWorkers::Member OtherWorkers::Entry::lock() const {
  const std::shared_ptr<Scheduler> alive = worker.lock();
  return {alive, alive == nullptr ? nullptr : registration.lock()};
}

std::vector<OtherWorkers::Member> OtherWorkers::members() const {
  std::vector<Member> alive;
  for (const Entry& entry : entries_) {
    if (Member member = entry.lock(); member.registration != nullptr)
      alive.push_back(std::move(member));
  }
  return alive;
}

void OtherWorkers::add(const Member& member) {
  std::erase_if(entries_, [](const Entry& entry) { return entry.registration.expired(); });
  entries_.push_back({member.worker, member.registration, std::make_shared<Wait>()});
}

void OtherWorkers::revoke() const {
  for (const Member& member : members())
    member.worker->run_as_chore([region = member.registration] { region->revoke(); });
}

// It also polls the other worker, whose own thread may be this one, and blocked in the
// deregistration.
void OtherWorkers::urge(const Member& member, const std::shared_ptr<Wait>& wait) {
  if (wait->has_ended || wait->is_urged.exchange(true)) return;
  const bool may_be_in_step = member.worker->worker_lock().held_here();
  member.worker->run_as_chore([region = member.registration, wait, may_be_in_step] {
    if (!std::exchange(wait->has_begun, true)) {
      region->revoke();
      region->await_end([wait](const error_code& error) {
        wait->error = error;
        wait->has_ended = true;
      });
    }
    constexpr int polls = 256;
    Scheduler& other = region->engine();
    for (int i = 0; i < polls && !may_be_in_step && !wait->has_ended && !other.is_shut_down(); ++i)
      other.poll_once();
    wait->is_urged = false;
  });
}

bool OtherWorkers::have_ended() {
  bool have_all = true;
  for (Entry& entry : entries_) {
    const Member member = entry.lock();
    if (member.registration == nullptr) continue;
    urge(member, entry.wait);
    if (!entry.wait->has_ended) {
      have_all = false;
    } else if (const error_code error = entry.wait->error) {
      entry.wait = std::make_shared<Wait>();  // The deregistration can be repeated.
      throw system_error{error};
    }
  }
  return have_all;
}

}  // namespace halyard::transfer
