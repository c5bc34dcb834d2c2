#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <halyard/messaging/detail/completion.hpp>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/flat_map.hpp"
#include "messaging/leftovers.hpp"
#include "messaging/loop/driver.hpp"
#include "messaging/loop/gate.hpp"
#include "messaging/loop/loop.hpp"
#include "messaging/nudger.hpp"
#include "messaging/port_pool.hpp"
#include "messaging/runtime_state.hpp"
#include "protocol/matcher.hpp"

namespace halyard::messaging {

class Connection;
class DeviceWaits;
class Pending;

/// Something with descriptors or operations of its own, which the engine keeps until it retires.
class Resource {
 public:
  Resource() = default;
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;

  /// The worker is about to end, and all its connections still stand.
  virtual void say_goodbye() {}

  /// The worker is ending: abort all operations.
  virtual void shut_down() = 0;

  /// After `shut_down`: whether a peer would gain from a moment's wait.
  [[nodiscard]] virtual bool wants_to_linger() const { return false; }
  /// After that moment: whether a completed send would be lost by stopping now. It may be slow.
  [[nodiscard]] virtual bool has_undelivered_sends() const { return false; }

  /// After `shut_down`: let go of everything now.
  virtual void destroy() {}
};

/// What is behind a `Worker`: it runs the loop, and between its steps the handlers that are ready.
class Engine final : public std::enable_shared_from_this<Engine>, private Service {
 public:
  enum class Next : std::uint8_t { turn, wait, idle };

  explicit Engine(std::shared_ptr<RuntimeState> runtime);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  void set_driver(std::unique_ptr<Driver> driver);
  Driver& driver() { return *driver_; }

  // Ways in, from any thread.

  /// Runs `task` inside the gate, after all that came before it from any thread: now if that takes
  /// no waiting, and otherwise soon.
  template <class Task>
  void run(Task task) {
    if (gate_.held_here()) gate_.run_deferred();
    run_in_any_order(std::move(task));
  }

  /// For what may also be called in the middle of a step, where no other task must run.
  template <class Task>
  void run_in_any_order(Task task) {
    if (gate_.held_here()) return task();
    const auto self = weak_from_this().lock();
    if (gate_.try_enter()) {
      const GateExit exit{gate_};
      task();
      return follow_up();
    }
    gate_.defer([this, task = std::move(task), work = driver_->hold_work()]() mutable {
      task();
      follow_up();
    });
  }

  /// For Halyard's own visits from another thread. They leave the executor alone until they have
  /// the gate, because the program cannot know of them and may be destroying its context.
  template <class Task>
  void run_as_chore(Task task) {
    if (gate_.held_here()) return task();
    gate_.defer([this, task = std::move(task)]() mutable {
      task();
      follow_up();
    });
  }

  /// Holds the gate for a scope, waiting for it if need be.
  class Visit {
   public:
    explicit Visit(Engine& engine);
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit();

    /// False inside a handler, which must have the worker to itself until it returns.
    [[nodiscard]] bool may_let_others_in() const { return entered_ != nullptr; }

   private:
    void wait_for_gate(Engine& engine);

    Engine* entered_ = nullptr;
    /// The one whose handler this thread runs, if its gate was let go.
    Engine* left_ = nullptr;
  };

  /// Whether this thread is running a handler of another worker.
  [[nodiscard]] bool is_in_anothers_handler() const;
  std::uint64_t new_ticket() { return ++last_ticket_; }

  /// The execution context is being destroyed: ends everything, and drops handlers unrun.
  void abandon();

  // All the rest needs the gate.

  Next take_turn();

  /// The executor came for a turn, and found the gate taken.
  void note_turn_refused() { turn_refused_ = true; }

  /// Polls and sleeps until the completion is done, running no handler.
  void wait_for(const detail::Completion& completion, const Visit& visit);
  void wait_until(const std::function<bool()>& holds, const Visit& visit);
  /// Instead of those, for a blocking call that needs no polling.
  void note_blocking_call(const Visit& visit) {
    loop_.resume_postponed();
    loop_.note_work();
    if (loop_.clock_is_due()) [[unlikely]]
      look_around(visit);
    loop_.run_services();
  }
  /// Takes in what has arrived, without waiting.
  void poll_once();
  [[nodiscard]] bool blocking() const { return blocking_; }

  /// Ends everything, once the completed sends are safe.
  void shut_down();
  [[nodiscard]] bool is_shut_down() const { return shut_down_; }

  void complete(detail::Completion& completion) {
    completion.done = true;
    if (completion.consume == nullptr) {
      blocking_call_ended_ = true;
      return;
    }
    completion.next = nullptr;
    *ready_end_ = &completion;
    ready_end_ = &completion.next;
  }

  /// Puts the completion that is running back at the head of the queue.
  void resume_next(detail::Completion& completion) {
    if (ready_ == nullptr) ready_end_ = &completion.next;
    completion.next = std::exchange(ready_, &completion);
  }

  [[nodiscard]] bool has_ready() const { return ready_ != nullptr; }

  /// Counts what keeps the executor running: operations and message handlers.
  void add_work() { ++work_; }
  void remove_work() { --work_; }

  void adopt(std::shared_ptr<Resource> resource);
  /// The resource is destroyed later, so that it can call this itself.
  void retire(Resource& resource);

  /// The same for anything else.
  void release_later(std::shared_ptr<void> object);

  Gate& gate() { return gate_; }
  Loop& loop() { return loop_; }
  protocol::Matcher& matcher() { return matcher_; }
  PortPool& ports() { return ports_; }
  Leftovers& leftovers() { return leftovers_; }
  /// Like `Loop::postpone`, but not for long even if the program computes.
  void postpone(Service& service) {
    if (nudger_.request(*this)) loop_.postpone(service);
  }
  RuntimeState& runtime() { return *runtime_; }
  [[nodiscard]] const Settings& settings() const { return runtime_->settings(); }

  std::unique_ptr<Pending>& spent_operation() { return spent_operation_; }
  /// Operations that have a cancellation slot, by ticket.
  FlatMap<std::uint64_t, Pending*>& cancellable() { return cancellable_; }
  /// Connections that the user has not let go of.
  std::unordered_map<EndpointId, Connection*>& connections() { return connections_; }
  /// Null until the first such wait.
  DeviceWaits*& device_waits() { return device_waits_; }

 private:
  void serve() override;
  void follow_up();
  void look_around(const Visit& visit);
  detail::Completion& pop_ready();
  void drop_ready();
  void end_resources(Clock::duration linger);
  void poll_for(Clock::duration time, const std::function<bool()>& finished);
  void deliver_completed_sends();
  void take_in();
  template <class Condition>
  void poll_until(Condition finished, bool lets_others_in);
  template <class Condition>
  void rest(Condition finished, bool lets_others_in);
  void note_asleep();
  template <class Function>
  void for_each_resource(Function action);

  Gate gate_;
  detail::Completion* ready_ = nullptr;
  detail::Completion** ready_end_ = &ready_;
  std::size_t work_ = 0;
  std::unique_ptr<Pending> spent_operation_;
  bool blocking_ = false;
  bool blocking_call_ended_ = false;
  bool turn_refused_ = false;
  bool shut_down_ = false;
  bool abandoned_ = false;
  std::shared_ptr<RuntimeState> runtime_;
  Loop loop_;
  protocol::Matcher matcher_;
  Leftovers leftovers_;
  Nudger nudger_;
  PortPool ports_;
  std::unique_ptr<Driver> driver_;
  std::atomic<std::uint64_t> last_ticket_ = 0;
  FlatMap<std::uint64_t, Pending*> cancellable_;
  std::unordered_map<EndpointId, Connection*> connections_;
  DeviceWaits* device_waits_ = nullptr;
  std::unordered_map<Resource*, std::shared_ptr<Resource>> resources_;
  std::vector<std::shared_ptr<void>> retired_;
};

}  // namespace halyard::messaging
