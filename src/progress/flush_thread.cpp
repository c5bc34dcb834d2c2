#include "progress/flush_thread.hpp"

#include <chrono>
#include <thread>

#include "core/explained.hpp"
#include "core/thread.hpp"
#include "progress/scheduler.hpp"

namespace halyard {

bool FlushThread::wake(Scheduler& scheduler) {
  // Not shorter, because each wake-up takes the core from the rank that is bound to it.
  static constexpr auto delay = std::chrono::milliseconds{5};
  if (scheduler.is_shut_down()) return false;
  if (state_ != nullptr) {
    state_->store(State::due);
    state_->notify_one();
    return true;
  }
  auto state = std::make_shared<std::atomic<State>>(State::due);
  const auto run = [state, known = scheduler.weak_from_this()] {
    for (; state->load() != State::stopped; state->wait(State::idle)) {
      std::this_thread::sleep_for(delay);
      const auto owner = known.lock();
      if (owner == nullptr) return;
      owner->run_as_chore([state, &loop = owner->loop()] {
        State due = State::due;
        if (state->compare_exchange_strong(due, State::idle)) loop.resume_postponed();
      });
    }
  };
  if (attempt([&] { start_thread(run).detach(); })) return false;
  state_ = std::move(state);
  return true;
}

void FlushThread::stop() {
  if (state_ == nullptr) return;
  state_->store(State::stopped);
  state_->notify_one();
}

}  // namespace halyard
