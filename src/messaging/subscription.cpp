#include "messaging/subscription.hpp"

#include <deque>
#include <memory>
#include <optional>
#include <utility>

#include "messaging/handles.hpp"

namespace halyard::messaging {
namespace {

using Action = Request::Action;

/// Calls a handler for each message with one id, or with any id that nothing else takes. A message
/// stays in the matcher until the handler runs, so that it holds its sender's credit meanwhile, and
/// is not lost if the handler is cleared.
class Subscription final : public Resource,
                           public protocol::Subscriber,
                           public std::enable_shared_from_this<Subscription> {
 public:
  Subscription(Engine& engine, std::optional<MessageId> id, MessageHandler handler)
      : engine_{engine}, id_{id}, handler_{std::move(handler)} {}

  void start() {
    engine_.resources().adopt(shared_from_this());
    keep_executor_running(true);
    enrol(this);
  }

  void keep_executor_running(bool keeps) {
    if (std::exchange(is_work_, keeps) != keeps) keeps ? engine_.add_work() : engine_.remove_work();
  }

  void shut_down() override {
    active_ = false;
    enrol(nullptr);
    keep_executor_running(false);
    open_round();  // The user's function is destroyed where it would run, not inside the loop.
    engine_.resources().retire(*this);
  }

  void on_message_kept(MessageId id) override {
    ++open_round().messages;
    if (!id_) kept_ids_.push_back(id);
  }

 private:
  void enrol(Subscriber* subscriber) {
    protocol::Matcher& matcher = engine_.matcher();
    id_ ? matcher.subscribe(*id_, subscriber) : matcher.subscribe_to_others(subscriber);
  }

  // Counts off the round's messages that a receive has taken meanwhile, or that have expired.
  std::optional<MessageId> next_id(std::size_t& messages) {
    protocol::Matcher& matcher = engine_.matcher();
    while (messages != 0) {
      --messages;
      const MessageId id = id_ ? *id_ : kept_ids_.front();
      if (!id_) kept_ids_.pop_front();
      if (matcher.subscriber(id) != this) continue;
      if (matcher.has_message(id)) return id;
      matcher.want_from_starved(id);
    }
    return std::nullopt;
  }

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
    const std::optional<MessageId> id = next_id(round->messages);
    if (!id) return;
    Message message;
    detail::HandleAccess::hold(message, engine_.matcher().take(*id));
    if (round->messages != 0) engine_.resume_next(*round.release());
    guard.reset();
    handler_(std::move(message));
  }

  Engine& engine_;
  std::optional<MessageId> id_;
  /// With no `id_`: the ids of the messages that the rounds count, in order.
  std::deque<MessageId> kept_ids_;
  MessageHandler handler_;
  bool active_ = true;
  bool is_work_ = false;
  Round* open_round_ = nullptr;
};

}  // namespace

void subscribe(Engine& engine, std::optional<MessageId> id, MessageHandler handler) {
  protocol::Matcher& matcher = engine.matcher();
  if (auto* earlier = id ? matcher.own_subscriber(*id) : matcher.subscriber_to_others())
    static_cast<Subscription*>(earlier)->shut_down();
  if (handler && !engine.is_shut_down()) {
    std::make_shared<Subscription>(engine, id, std::move(handler))->start();
  }
}

void set_drained(Engine& engine, bool is_drained) {
  if (!is_drained && !engine.matcher().is_drained()) return;
  engine.matcher().set_drained(is_drained);
  for (Subscription* subscription : engine.resources().all_of<Subscription>())
    subscription->keep_executor_running(!is_drained);
}

}  // namespace halyard::messaging
