#include "messaging/subscription.hpp"

#include <memory>
#include <utility>

#include "messaging/handles.hpp"

namespace halyard::messaging {
namespace {

/// Messages stay in the matcher until the moment that the handler runs. So they hold their
/// sender's credit meanwhile, and none is lost when the handler is cleared.
class Subscription final : public Resource,
                           public protocol::Subscriber,
                           public std::enable_shared_from_this<Subscription>,
                           private detail::Completion {
 public:
  Subscription(Engine& engine, MessageId id, MessageHandler handler)
      : Completion{}, engine_{engine}, id_{id}, handler_{std::move(handler)} {
    consume = [](Completion& self, Action action) { static_cast<Subscription&>(self).run(action); };
  }

  void start() {
    engine_.adopt(shared_from_this());
    engine_.add_work();
    engine_.matcher().subscribe(id_, this);
    if (engine_.matcher().has_message(id_)) on_message_kept();
  }

  void shut_down() override {
    active_ = false;
    engine_.matcher().subscribe(id_, nullptr);
    engine_.remove_work();
    on_message_kept();  // The user's function is destroyed where it would run, not inside the loop.
    engine_.retire(*this);
  }

  void on_message_kept() override {
    if (while_queued_ != nullptr) return;
    while_queued_ = shared_from_this();
    engine_.complete(*this);
  }

 private:
  void run(Action action) {
    const auto self = std::move(while_queued_);
    if (!active_) handler_ = nullptr;
    if (action == Action::destroy || !active_ || !engine_.matcher().has_message(id_)) return;
    Message message;
    detail::Access::hold(message, engine_.matcher().take(id_));
    if (engine_.matcher().has_message(id_)) on_message_kept();
    handler_(std::move(message));
  }

  Engine& engine_;
  MessageId id_;
  MessageHandler handler_;
  bool active_ = true;
  std::shared_ptr<Subscription> while_queued_;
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
