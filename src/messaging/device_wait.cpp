// Waits for a device's events. An event is polled for a moment, and then a driver callback wakes
// the loop.

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <atomic>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "memory/cuda/driver.hpp"
#include "messaging/adapters.hpp"
#include "progress/pending.hpp"

namespace halyard::messaging {
namespace {

using SharedEventFd = std::shared_ptr<const FileDescriptor>;

/// What a wait shares with the driver's thread.
struct Alarm {
  SharedEventFd doorbell;
  std::atomic<bool> has_rung = false;
};

// A poll takes about a microsecond, and a callback tens of them.
constexpr int kPollsBeforeCallback = 256;

// Rings the alarm once the event has happened. It uses a stream of its own, so that it holds up no
// other work, and a callback, which unlike a host function also runs when the device has failed.
void ring_after(const Event& event, const std::shared_ptr<Alarm>& alarm) {
  using Share = std::shared_ptr<Alarm>;
  const Queue queue{event.device()};
  queue.wait_for(event);
  const cuda::Scope scope{event.device().id()};
  auto state = std::make_unique<Share>(alarm);
  const cuda::Callback ring = [](cuda::Stream /*stream*/, cuda::Result /*result*/, void* own) {
    const std::unique_ptr<Share> share{static_cast<Share*>(own)};
    (*share)->has_rung = true;
    (*share)->doorbell->signal();
  };
  cuda::check(cuda::driver().stream_callback(queue.native_handle(), ring, state.get(), 0),
              "asking a device for a wake-up");
  std::ignore = state.release();
}

class PendingEvent final : public Pending, public Polled, public ListHook<PendingEvent> {
 public:
  PendingEvent(Scheduler& scheduler, Request& request, Timeout timeout, const Event& event,
               const SharedEventFd& doorbell)
      : Pending{scheduler, request, timeout}, event_{event}, doorbell_{doorbell} {}

  bool poll() override {
    const bool has_rung = alarm_ != nullptr && alarm_->has_rung;
    bool happened = false;
    if (!error_) error_ = attempt([&] { happened = event_.has_happened(); });
    // `has_rung` counts by itself, because the program may have recorded the event again since.
    if (happened || error_ || has_rung) {
      complete(error_);
      return true;
    }
    if (++polls_ == kPollsBeforeCallback) ask_for_wake_up();
    if (alarm_ != nullptr) leave_list<Polled>(*this);
    return false;
  }

  void ask_for_wake_up() override {
    if (alarm_ != nullptr || error_) return;
    error_ = attempt([&] {
      const auto alarm = std::make_shared<Alarm>();
      alarm->doorbell = doorbell_;
      ring_after(event_, alarm);
      alarm_ = alarm;
    });
  }

 private:
  Event event_;
  const SharedEventFd& doorbell_;
  int polls_ = 0;
  std::shared_ptr<Alarm> alarm_;
  error_code error_;
};

class DeviceWaits final : public Resource {
 public:
  explicit DeviceWaits(Scheduler& scheduler)
      : scheduler_{scheduler}, watch_{scheduler.poller(), [this] { on_doorbell(); }} {
    watch_.start(doorbell_->number(), EPOLLIN);
  }

  void add(const Event& event, Request& request, Timeout timeout) {
    auto& wait = *new PendingEvent{scheduler_, request, timeout, event, doorbell_};
    waits_.push_back(wait);
    scheduler_.loop().keep_polling(wait);
  }

  void shut_down() override {
    watch_.stop();
    while (!waits_.empty()) waits_.front().cancel(aborted());
  }

 private:
  void on_doorbell() {
    doorbell_->clear();
    for (auto next = waits_.begin(); next != waits_.end();) next++->poll();
  }

  Scheduler& scheduler_;
  SharedEventFd doorbell_ =
      std::make_shared<FileDescriptor>(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd");
  Watch watch_;
  List<PendingEvent, PendingEvent> waits_;
};

}  // namespace
}  // namespace halyard::messaging

namespace halyard::detail {

void submit(DeviceWaitDescriptor& descriptor, Request& request) {
  messaging::Engine& engine = descriptor.target->engine;
  if (engine.is_shut_down()) return engine.complete(request, Error::worker_closed);
  const Queue* queue = std::get_if<Queue>(&descriptor.awaited);
  if (queue != nullptr) {
    const cuda::Scope scope{queue->device().id()};
    cuda::require_no_capture(queue->native_handle());
  }
  engine.resources().single<messaging::DeviceWaits>(engine)->add(
      queue != nullptr ? queue->record() : std::get<Event>(descriptor.awaited), request,
      descriptor.options.timeout);
}

std::string describe(const DeviceWaitDescriptor& /*descriptor*/) { return "wait for a device"; }

HALYARD_INSTANTIATE(DeviceWaitDescriptor);

}  // namespace halyard::detail
