#include "communicator/buffered_sends.hpp"

#include "communicator/state.hpp"
#include "messaging/adapters.hpp"
#include "progress/continuation.hpp"

namespace halyard::communicator {

error_code BufferedSends::send(detail::TaggedSendDescriptor message, Buffer copy,
                               bool may_be_dropped) {
  Scheduler& scheduler = message.target->engine;
  std::vector<std::shared_ptr<detail::Object>> spent;
  const Scheduler::Guard guard{scheduler};
  spent.swap(spent_);
  const std::uint64_t cost = copy.size() + kOverhead;
  if (cost > room_) {
    scheduler.poll_once();
    scheduler.loop().run_deferred_tasks();
    if (cost > room_) return Error::too_many_pending;
  }
  message.data = copy;
  const auto counts = [may_be_dropped](const error_code& error) {
    return error && !(may_be_dropped && error == Error::peer_closed);
  };
  auto on_end = [self = shared_from_this(), number = next_number_, cost, counts,
                 data = std::move(copy),
                 handle = static_cast<messaging::Handle*>(message.target)->shared_from_this()](
                    const Request& sent) mutable {
    detail::Object& target = *self->spent_.emplace_back(std::move(handle));
    self->room_ += cost;
    self->unfinished_.erase(number);
    if (!self->error_ && counts(sent.error)) self->error_ = sent.error;
    self->end_flushes(target);
  };
  Request& request = continue_with<void>(scheduler, std::move(on_end));
  unfinished_.insert(unfinished_.end(), next_number_++);
  room_ -= cost;
  detail::submit_or_refuse(message, request);
  if (request.test() && counts(request.error)) return std::exchange(request.error, {});
  // A program that only makes such sends must still let the earlier ones move.
  scheduler.note_blocking_call(guard);
  return {};
}

void BufferedSends::flush(detail::Object& target, Request& request) {
  std::vector<std::shared_ptr<detail::Object>> spent;
  const Scheduler::Guard guard{target.engine};
  spent.swap(spent_);
  request.waiter = Request::Waiter::poller;
  flushes_.push_back({next_number_, &request});
  end_flushes(target);
}

void BufferedSends::end_flushes(detail::Object& target) {
  while (!flushes_.empty() &&
         (unfinished_.empty() || *unfinished_.begin() >= flushes_.front().mark)) {
    Request& request = *flushes_.front().request;
    flushes_.pop_front();
    target.engine.complete(request, std::exchange(error_, {}));
  }
}

}  // namespace halyard::communicator
