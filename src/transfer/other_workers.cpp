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

void OtherWorkers::remove(const Registration& registration) {
  // The waits go by position. A member that is revoked costs them nothing.
  if (waits_.empty())
    std::erase_if(members_,
                  [&](const Member& member) { return member.registration.get() == &registration; });
}

void OtherWorkers::revoke() const {
  for (const Member& member : members_)
    member.keep_alive->run_as_chore([region = member.registration] { region->revoke(); });
}

// It also polls the other worker, whose own thread may be this one, and blocked in the
// deregistration.
void OtherWorkers::urge(const Member& member, const std::shared_ptr<Wait>& wait) {
  if (wait->has_ended || wait->is_urged.exchange(true)) return;
  const bool may_be_in_step = member.keep_alive->worker_lock().held_here();
  member.keep_alive->run_as_chore([region = member.registration, wait, may_be_in_step] {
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
  while (waits_.size() < members_.size()) waits_.push_back(std::make_shared<Wait>());
  bool have_all = true;
  for (std::size_t i = 0; i < members_.size(); ++i) {
    urge(members_[i], waits_[i]);
    if (!waits_[i]->has_ended) {
      have_all = false;
    } else if (const error_code error = waits_[i]->error) {
      waits_[i] = std::make_shared<Wait>();  // The deregistration can be repeated.
      throw system_error{error};
    }
  }
  return have_all;
}

}  // namespace halyard::transfer
