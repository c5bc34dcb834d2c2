#include "transfer/target.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "core/explained.hpp"
#include "core/random.hpp"
#include "memory/measure.hpp"
#include "transfer/server.hpp"

namespace halyard::transfer {

RegionMemory::RegionMemory(Buffer its_buffer, std::shared_ptr<MappedMemory> its_mapped,
                           bool read_only)
    : buffer{std::move(its_buffer)},
      mapped{std::move(its_mapped)},
      // Random, so that a handle means nothing to another worker or to a restarted process.
      description{.id = random_token(),
                  .size = buffer.size(),
                  .kind = buffer.kind(),
                  .read_only = read_only,
                  .segment = mapped == nullptr ? SharedSegment::Handle{} : mapped->handle()} {}

void RegionMemory::close() {
  if (!is_closed.exchange(true) && mapped != nullptr) mapped->revoke();
}

/// Calls `evict_some` until it has finished, without blocking the worker. It stops early when
/// nobody waits for the target's end any more.
class Target::Eviction final : public Resource {
 public:
  explicit Eviction(Target& target) : target_{target.shared_from_this()} {}

  void step() {
    if (const auto pause = try_to_end()) scheduler_.poller().start_timer(timer_, *pause);
  }

  // The worker's loop has ended, so this thread waits instead.
  void shut_down() override {
    while (const auto pause = try_to_end()) std::this_thread::sleep_for(*pause);
  }

 private:
  static constexpr Clock::duration kShortestPause = std::chrono::microseconds{50};
  static constexpr Clock::duration kLongestPause = std::chrono::milliseconds{50};

  /// Returns the pause before the next try, if one is needed.
  std::optional<Clock::duration> try_to_end() {
    if (target_ == nullptr) return std::nullopt;
    const Clock::duration waited = Clock::now() - start_;
    Outsiders outsiders = Outsiders::gone;
    const error_code error = attempt([&] {
      if (target_->is_awaited()) outsiders = target_->evict_some(waited);
    });
    if (outsiders == Outsiders::leaving) return kShortestPause;
    if (outsiders == Outsiders::waited_for)
      return std::clamp(waited / 8, kShortestPause, kLongestPause);
    timer_.stop_timer();
    target_->is_evicting_ = false;
    std::exchange(target_, nullptr)->end_waits(error);
    scheduler_.resources().retire(*this);
    return std::nullopt;
  }

  /// Null once the eviction has ended.
  std::shared_ptr<Target> target_;
  Scheduler& scheduler_ = target_->engine_;
  Clock::time_point start_ = Clock::now();
  CallbackTimer timer_{[this] { step(); }};
};

Target::Target(messaging::Engine& engine, std::shared_ptr<RegionMemory> memory,
               const Description& description, ExtentTable table)
    : engine_{engine},
      memory_{std::move(memory)},
      description_{description},
      table_{std::move(table)} {}

Error Target::locate(Extent run, std::vector<MutableView>& pieces) const {
  if (!run.lies_within(table_.size())) return Error::out_of_bounds;
  const MutableView whole = memory_->buffer;
  table_.translate(run,
                   [&](Extent part) { pieces.push_back(whole.subview(part.offset, part.size)); });
  return pieces.size() > limits::max_pieces ? Error::protocol_violation : kNoError;
}

void Target::remove(User& user) {
  leave_list<User>(user);
  if (is_revoked_) finish_if_unused();
}

// A grant may leave the list inside the call.
void Target::for_each_user(void (User::*action)()) {
  for (auto next = users_.begin(); next != users_.end();) (*next++.*action)();
}

void Target::revoke() {
  if (std::exchange(is_revoked_, true)) return;
  const auto self = shared_from_this();
  if (Server* const server = Server::if_any(engine_)) server->remove(*this);
  for_each_user(&User::hurry);
  on_revoke();
}

void Target::await_end(Request& request, Timeout timeout) {
  waits_.push_back(*new QueuedPending{engine_, request, timeout});
  for_each_user(&User::watch_for_stall);
  finish_if_unused();
}

void Target::await_end(std::function<void(const error_code&)> on_end) {
  callbacks_.push_back(std::move(on_end));
  for_each_user(&User::watch_for_stall);
  finish_if_unused();
}

void Target::finish_if_unused() {
  if (is_in_use() || !is_awaited() || std::exchange(is_evicting_, true)) return;
  const auto eviction = std::make_shared<Eviction>(*this);
  if (engine_.is_shut_down()) return eviction->shut_down();
  engine_.resources().adopt(eviction);
  eviction->step();
}

void Target::end_waits(const error_code& error) {
  for (const auto& on_end : std::exchange(callbacks_, {})) on_end(error);
  while (!waits_.empty()) waits_.front().complete(error);
}

}  // namespace halyard::transfer
