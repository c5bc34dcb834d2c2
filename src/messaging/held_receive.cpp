#include "messaging/held_receive.hpp"

#include <utility>

#include "core/asio_errors.hpp"
#include "messaging/adapters.hpp"

namespace halyard::messaging {
namespace {

class HeldEndpointReceive final : public HeldReceive {
 public:
  HeldEndpointReceive(detail::ReceiveDataDescriptor& receive, Request& request)
      : HeldReceive{receive.target->engine, request, receive.options.timeout,
                    std::move(receive.pieces)} {
    detail::ReceiveDescriptor take{receive.target, receive.from, receive.id, {}};
    detail::submit_or_refuse(take, begin_step(take_));
  }

 private:
  Message& message() override { return take_.result; }
  error_code describe_end(const error_code& error) override {
    result<MessageInfo>() = static_cast<const MessageInfo&>(take_.result);
    return error;
  }

  Part<Message> take_;
};

/// A fetch has no place among other operations to take.
class HeldFetch final : public Pending, private DeferredTask {
 public:
  HeldFetch(detail::FetchDescriptor& fetch, Request& request)
      : Pending{fetch.target->engine, request, fetch.options.timeout},
        endpoint_{static_cast<Handle*>(fetch.target)->shared_from_this()},
        fetch_{std::move(fetch)} {
    fetch_.options = {};
    fetch_.message->has_held_fetch = true;
  }

 private:
  static void unpin(protocol::Envelope& message) {
    message.has_held_fetch = false;
    if (message.is_release_due) protocol::Receiver::release(message);
  }

  void on_queue_turn() override {
    detail::submit_or_refuse(fetch_, begin_part(inner_));
    unpin(*fetch_.message);
  }

  void on_part_done(const error_code& /*error*/) override { scheduler().loop().defer(*this); }
  void run_deferred() override { complete(error_code{inner_.error}); }

  void cancel(const error_code& reason) override {
    if (!inner_.has_begun()) {
      unpin(*fetch_.message);
      complete(reason);
    } else if (!inner_.test()) {
      inner_.pending->cancel(reason);
    }
  }

  std::shared_ptr<Handle> endpoint_;
  detail::FetchDescriptor fetch_;
  Part<void> inner_;
};

}  // namespace

HeldReceive::HeldReceive(Scheduler& scheduler, Request& request, Timeout timeout,
                         MutablePieces&& pieces)
    : Pending{scheduler}, pieces_{std::move(pieces)} {
  const Measure all = measure(pieces_.views());
  if (all.error != kNoError) throw system_error{all.error};
  capacity_ = all.size;
  begin(request, timeout);
}

void HeldReceive::on_queue_turn() {
  has_turn_ = true;
  scheduler().loop().defer(*this);
}

void HeldReceive::cancel(const error_code& reason) {
  if (!cancelled_) cancelled_ = reason;
  step_->test() ? scheduler().loop().defer(*this) : step_->pending->cancel(reason);
}

void HeldReceive::run_deferred() {
  if (!step_->test()) return;
  if (step_->error || step_ == &fetch_) return end(step_->error);
  if (cancelled_) return end(cancelled_);
  if (message().size() > capacity_) return end(Error::buffer_too_small);
  if (!has_turn_) return;
  detail::FetchDescriptor fetch = detail::HandleAccess::fetch_of(message(), std::move(pieces_));
  detail::submit_or_refuse(fetch, begin_step(fetch_));
}

// A message that was not fetched stays for the next receive.
void HeldReceive::end(const error_code& error) {
  const error_code outcome = describe_end(error);
  if (message()) {
    const auto [endpoint, envelope] = detail::HandleAccess::let_go(message());
    envelope->payload == protocol::Envelope::Payload::fetched
        ? protocol::Receiver::release(*envelope)
        : envelope->receiver.put_back(*envelope, {});
  }
  complete(outcome);
}

}  // namespace halyard::messaging

namespace halyard::detail {

void submit_held(ReceiveDataDescriptor& descriptor, Request& request) {
  new messaging::HeldEndpointReceive{descriptor, request};
}

void submit_held(FetchDescriptor& descriptor, Request& request) {
  if (descriptor.message->has_held_fetch) throw system_error{Error::already_fetched};
  new messaging::HeldFetch{descriptor, request};
}

}  // namespace halyard::detail
