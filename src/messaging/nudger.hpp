#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace halyard::messaging {

class Engine;

/// Resumes a loop's postponed services after a few milliseconds, from a thread of its own, in case
/// the program has gone off to compute. The thread starts when it is first needed.
class Nudger {
 public:
  Nudger() = default;
  Nudger(const Nudger&) = delete;
  Nudger& operator=(const Nudger&) = delete;
  ~Nudger() { stop(); }

  /// Inside the gate. False if no thread can be had.
  bool request(Engine& engine) {
    return (state_ != nullptr && state_->load(std::memory_order_relaxed) == State::due) ||
           wake(engine);
  }
  void stop();

 private:
  enum class State : std::uint32_t { idle, due, stopped };

  bool wake(Engine& engine);

  std::shared_ptr<std::atomic<State>> state_;
};

}  // namespace halyard::messaging
