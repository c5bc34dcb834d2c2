#include "messaging/subscription.hpp"

#include <memory>
#include <optional>
#include <utility>

#include "messaging/handles.hpp"

namespace halyard::messaging {
namespace {

using Action = Request::Action;

/// Calls a handler for each message with one id. A message stays in the matcher until the handler
/// runs, so that it holds its sender's credit meanwhile, and is not lost if the handler is cleared.
class Subscription final : public Resource,
                           public protocol::Subscriber,
                           public std::enable_shared_from_this<Subscription> {
 public:
  Subscription(Engine& engine, MessageId id, MessageHandler handler)
      : engine_{engine}, id_{id}, handler_{std::move(handler)} {}

  void start() {
    engine_.resources().adopt(shared_from_this());
    engine_.add_work();
    engine_.matcher().subscribe(id_, this);
    open_round().messages += engine_.matcher().count_messages(id_);
  }

  void shut_down() override {
    active_ = false;
    engine_.matcher().subscribe(id_, nullptr);
    engine_.remove_work();
    open_round();  // The user's function is destroyed where it would run, not inside the loop.
    engine_.resources().retire(*this);
  }

  void on_message_kept() override { ++open_round().messages; }

 private:
  /// An entry in the queue of completions for the messages that have arrived. They are all handled
  /// before anything that completes later, such as a wait for their sender's close.
  struct Round final : Request, detail::Cached {
    std::shared_ptr<Subscription> owner;
    std::size_t messages = 0;
  };

  Round& open_round() {
    if (open_round_ != nullptr) return *open_round_;
    open_round_ = new Round;
    open_round_->owner = shared_from_this();
    open_round_->waiter = Request::Waiter::handler;
    open_round_->consume = [](Request& request, Action action) {
      std::unique_ptr<Round> round{static_cast<Round*>(&request)};
      const auto owner = round->owner;
      owner->run(std::move(round), action);
    };
    engine_.complete(*open_round_);
    return *open_round_;
  }

  void run(std::unique_ptr<Round> round, Action action) {
    std::optional<Scheduler::Guard> guard;
    if (action == Action::invoke && !engine_.worker_lock().held_here()) [[unlikely]]
      guard.emplace(engine_);
    if (open_round_ == round.get()) open_round_ = nullptr;
    if (!active_) handler_ = nullptr;
    if (action == Action::destroy || !active_) return;
    if (!engine_.matcher().has_message(id_)) return engine_.matcher().want_from_starved(id_);
    Message message;
    detail::HandleAccess::hold(message, engine_.matcher().take(id_));
    if (round->messages-- > 1) engine_.resume_next(*round.release());
    guard.reset();
    handler_(std::move(message));
  }

  Engine& engine_;
  MessageId id_;
  MessageHandler handler_;
  bool active_ = true;
  Round* open_round_ = nullptr;
};

}  // namespace

void subscribe(Engine& engine, MessageId id, MessageHandler handler) {
  if (auto* earlier = engine.matcher().subscriber(id))
    static_cast<Subscription*>(earlier)->shut_down();
  if (handler && !engine.is_shut_down()) {
    std::make_shared<Subscription>(engine, id, std::move(handler))->start();
  }
}

}  // namespace halyard::messaging
