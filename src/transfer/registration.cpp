#include "transfer/registration.hpp"

#include <algorithm>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/random.hpp"

namespace halyard::transfer {

/// Gets the last writers out of a revoked mapped region, without blocking the worker. They have a
/// moment to finish, and after that the region's pages are detached from them. It stops early when
/// nobody waits for the region's end any more.
class Registration::Eviction final : public Resource {
 public:
  explicit Eviction(Registration& region) : region_{region.shared_from_this()} {}

  void step() {
    if (!is_needed()) return end({});
    const Clock::duration waited = Clock::now() - start_;
    Clock::duration pause = std::clamp(waited / 8, kShortestPause, kTimeForWriters);
    if (waited >= kTimeForWriters && !memory_->may_be_pinned()) {
      if (const error_code error = attempt([&] { memory_->detach_some(); })) return end(error);
      pause = kShortestPause;
    } else if (waited >= scheduler_.settings().peer_timeout) {
      return end(explained(timed_out(),
                           "a peer stands still in a write, and the region's pages may be pinned"));
    }
    scheduler_.poller().start_timer(timer_, pause);
  }

  // The worker's loop has ended, so the pages are detached at once.
  void shut_down() override {
    if (region_ == nullptr) return;
    end(attempt([&] {
      while (is_needed()) {
        if (memory_->may_be_pinned())
          throw system_error{Error::worker_closed, "a peer is still writing to the region"};
        memory_->detach_some();
      }
    }));
  }

 private:
  static constexpr Clock::duration kTimeForWriters = std::chrono::milliseconds{50};
  static constexpr Clock::duration kShortestPause = std::chrono::microseconds{50};

  [[nodiscard]] bool is_needed() const { return region_->is_awaited() && memory_->has_writers(); }

  void end(const error_code& error) {
    timer_.stop_timer();
    std::exchange(region_, nullptr)->end_waits(error);
    scheduler_.resources().retire(*this);
  }

  /// Null once the eviction has ended.
  std::shared_ptr<Registration> region_;
  Scheduler& scheduler_ = region_->scheduler_;
  std::shared_ptr<MappedMemory> memory_ = region_->mapped_;
  Clock::time_point start_ = Clock::now();
  CallbackTimer timer_{[this] { step(); }};
};

Registration::Registration(Scheduler& scheduler, Buffer memory,
                           std::shared_ptr<MappedMemory> mapped, bool read_only)
    : scheduler_{scheduler},
      memory_{std::move(memory)},
      mapped_{std::move(mapped)},
      // Random, so that a handle means nothing to another worker or to a restarted process.
      description_{.id = random_token(),
                   .size = memory_.size(),
                   .kind = memory_.kind(),
                   .read_only = read_only,
                   .segment = mapped_ == nullptr ? SharedSegment::Handle{} : mapped_->handle()} {}

void Registration::remove(User& user) {
  leave_list<User>(user);
  if (revoked_) finish_if_unused();
}

bool Registration::is_visible_to(const std::string& identity, const std::string& name) const {
  const auto admits = [&](const auto& entry) {
    return !entry.second || entry.second->contains(identity);
  };
  if (const auto named = names_.find(name); named != names_.end()) return admits(*named);
  return names_.empty() || std::ranges::any_of(names_, admits);
}

const std::string& Registration::expose(ucx::Contexts& contexts) {
  if (memory_.empty()) throw system_error{Error::bad_argument, "the region is empty"};
  if (memory_.kind() == MemoryKind::managed)
    throw system_error{Error::wrong_memory_kind, "managed memory is staged"};
  if (!exposed_) exposed_.emplace(contexts, memory_, description_.read_only);
  return exposed_->key();
}

void Registration::void_key() {
  while (!key_holders_.empty()) key_holders_.front().void_key();
  exposed_.reset();
}

void Registration::revoke() {
  revoked_ = true;
  void_key();
  if (mapped_ != nullptr) mapped_->revoke();
  for (User& user : users_) user.hurry();
}

void Registration::await_end(Request& request, Timeout timeout) {
  waits_.push_back(*new QueuedPending{scheduler_, request, timeout});
  for (User& user : users_) user.watch_for_stall();
  finish_if_unused();
}

void Registration::finish_if_unused() {
  if (is_in_use() || !is_awaited()) return;
  if (mapped_ == nullptr) return end_waits({});
  if (std::exchange(is_evicting_, true)) return;
  if (!mapped_->has_writers()) return end_waits({});
  const auto eviction = std::make_shared<Eviction>(*this);
  if (scheduler_.is_shut_down()) return eviction->shut_down();
  scheduler_.resources().adopt(eviction);
  eviction->step();
}

void Registration::end_waits(const error_code& error) {
  is_evicting_ = false;
  while (!waits_.empty()) waits_.front().complete(error);
}

}  // namespace halyard::transfer
