#include <halyard/messaging/progress_thread.hpp>

#include "core/thread.hpp"
#include "messaging/handles.hpp"

namespace halyard {

/// The thread is a blocking call that waits for nothing but its end.
class ProgressThread::State final : public messaging::Resource {
 public:
  explicit State(messaging::Engine& owner) : engine{owner.shared_from_this()} {}

  void run(const std::shared_ptr<State>& self) {
    const messaging::Engine::Visit visit{*engine};
    if (engine->is_shut_down()) return;
    engine->adopt(self);
    engine->wait_for(end_, visit);
    engine->retire(*this);
    engine->loop().run_services();
  }

  void shut_down() override { engine->complete(end_); }

  std::shared_ptr<messaging::Engine> engine;
  std::thread thread;

 private:
  detail::Completion end_;
};

ProgressThread::ProgressThread(Worker& worker) {
  const detail::Object* target = detail::Access::state_of(worker);
  if (target == nullptr) detail::throw_empty_handle();
  state_ = std::make_shared<State>(target->engine);
  state_->thread = start_thread([state = state_] { state->run(state); });
}

ProgressThread::~ProgressThread() {
  messaging::Engine& engine = *state_->engine;
  engine.run_in_any_order([state = state_] { state->shut_down(); });
  // Inside a handler, the thread cannot get the gate that it needs to end.
  if (engine.gate().held_here()) {
    state_->thread.detach();
  } else {
    state_->thread.join();
  }
}

}  // namespace halyard
