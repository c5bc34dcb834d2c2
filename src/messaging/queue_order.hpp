#pragma once

#include <halyard/messaging/detail/descriptors.hpp>
#include <memory>

#include "core/intrusive_list.hpp"
#include "device/hold.hpp"
#include "messaging/engine.hpp"

// Operations that run in a device queue's order. The thread that starts one holds the queue, and
// the operation is submitted at once, so that it takes its place among the others. It touches its
// memory only after `Pending::on_queue_turn`, and its end releases the queue.
namespace halyard::messaging {

class QueueTurns;

/// Stands between the user's request and that of the held operation.
class QueueTurn : public ListHook<QueueTurn>, public ListHook<QueueTurns> {
 public:
  QueueTurn(const QueueTurn&) = delete;
  QueueTurn& operator=(const QueueTurn&) = delete;
  virtual ~QueueTurn() = default;

  /// Call before the operation is submitted with `request()`. It then owns itself. Throws a system
  /// error.
  static void begin(const std::shared_ptr<QueueTurn>& turn);

  [[nodiscard]] Request& request() const { return inner_; }

 protected:
  QueueTurn(Engine& engine, std::unique_ptr<Hold> hold, Request& outer, Request& inner)
      : engine_{engine}, hold_{std::move(hold)}, outer_{outer}, inner_{inner} {}

  [[nodiscard]] Request& outer() const { return outer_; }
  void end();

 private:
  friend class QueueTurns;

  /// True if the wait is over.
  bool poll();
  void fail(const error_code& error);

  Engine& engine_;
  std::unique_ptr<Hold> hold_;
  Request& outer_;
  Request& inner_;
  std::shared_ptr<QueueTurns> turns_;
  std::shared_ptr<QueueTurn> self_;
};

template <class Result>
class QueueTurnOf final : private RequestOf<Result>, public QueueTurn {
 public:
  QueueTurnOf(Engine& engine, std::unique_ptr<Hold> hold, Request& users)
      : RequestOf<Result>{}, QueueTurn{engine, std::move(hold), users, *this} {
    this->waiter = Request::Waiter::operation;
    this->ticket = users.ticket;
    this->consume = [](Request& ended, Request::Action /*action*/) {
      auto& self = static_cast<QueueTurnOf&>(ended);
      if constexpr (!std::is_void_v<Result>)
        static_cast<RequestOf<Result>&>(self.outer()).result = std::move(self.result);
      self.end();
    };
  }
};

}  // namespace halyard::messaging

namespace halyard::detail {

/// Throws `bad_argument`.
[[noreturn]] void refuse_queue();

}  // namespace halyard::detail
