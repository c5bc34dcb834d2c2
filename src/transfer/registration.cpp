#include "transfer/registration.hpp"

#include <utility>

#include "transfer/eviction.hpp"

namespace halyard::transfer {

class Registration::Wait final : public messaging::Pending, public ListHook<> {
 public:
  Wait(messaging::Engine& engine, detail::Completion& completion, Timeout timeout)
      : Pending{engine, completion, timeout} {}

  void cancel(const error_code& reason) override { complete(reason); }
};

Registration::Registration(messaging::Engine& engine, Buffer memory,
                           std::shared_ptr<MappedMemory> mapped, bool read_only)
    : engine_{engine},
      memory_{std::move(memory)},
      mapped_{std::move(mapped)},
      // Random, so that a handle means nothing to another worker or to a restarted process.
      description_{.id = messaging::random_token(),
                   .size = memory_.size(),
                   .kind = memory_.kind(),
                   .read_only = read_only,
                   .segment = mapped_ == nullptr ? SharedSegment::Handle{} : mapped_->handle()},
      grace_{[this] { end_stalled_users(); }} {}

void Registration::remove(User& user) {
  leave_list<User>(user);
  if (revoked_) finish_if_unused();
}

void Registration::revoke() {
  revoked_ = true;
  if (mapped_ != nullptr) mapped_->revoke();
  for (User& user : users_) user.hurry();
}

void Registration::end_stalled_users() {
  if (waits_.empty()) return;  // The users keep the memory, and nobody needs it back.
  for (User& user : users_) user.end_if_stalled();
  engine_.loop().poller().start_timer(grace_, engine_.settings().cancel_grace);
}

void Registration::await_end(detail::Completion& completion, Timeout timeout) {
  waits_.push_back(*new Wait{engine_, completion, timeout});
  if (is_in_use() && !grace_.timer_runs()) end_stalled_users();
  finish_if_unused();
}

void Registration::finish_if_unused() {
  if (is_in_use()) return;
  grace_.stop_timer();
  if (waits_.empty()) return;
  if (mapped_ == nullptr) return end_waits({});
  if (std::exchange(is_evicting_, true)) return;
  Eviction::start(
      engine_, mapped_, [this] { return !waits_.empty(); },
      [self = shared_from_this()](const error_code& error) { self->end_waits(error); });
}

void Registration::end_waits(const error_code& error) {
  is_evicting_ = false;
  while (!waits_.empty()) static_cast<Wait&>(waits_.front()).cancel(error);
}

}  // namespace halyard::transfer
