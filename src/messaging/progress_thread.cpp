#include <halyard/messaging/progress_thread.hpp>

#include "core/thread.hpp"
#include "messaging/handles.hpp"

namespace halyard {

/// The thread polls by blocking on a request that completes only at shutdown.
class ProgressThread::State final : public Resource {
 public:
  explicit State(Scheduler& owner) : scheduler{owner.shared_from_this()} {}

  void run(const std::shared_ptr<State>& self) {
    const Scheduler::Guard guard{*scheduler};
    if (scheduler->is_shut_down()) return;
    scheduler->resources().adopt(self);
    scheduler->wait_for(end_, guard);
    scheduler->resources().retire(*this);
    scheduler->loop().run_deferred_tasks();
  }

  void shut_down() override { scheduler->complete(end_); }

  std::shared_ptr<Scheduler> scheduler;
  std::thread thread;

 private:
  Request end_;
};

ProgressThread::ProgressThread(Worker& worker) {
  const detail::Object* target = detail::HandleAccess::state_of(worker);
  if (target == nullptr) detail::throw_empty_handle();
  state_ = std::make_shared<State>(target->engine);
  state_->thread = start_thread([state = state_] { state->run(state); });
}

ProgressThread::~ProgressThread() {
  Scheduler& scheduler = *state_->scheduler;
  scheduler.run_in_any_order([state = state_] { state->shut_down(); });
  // Joining under the worker lock would deadlock: the thread needs that in order to end.
  if (scheduler.worker_lock().held_here()) {
    state_->thread.detach();
  } else {
    state_->thread.join();
  }
}

}  // namespace halyard
