// Waits for a device's events, which are polled for a moment and then ring the loop's bell.

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <atomic>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "memory/cuda/driver.hpp"
#include "messaging/operations.hpp"
#include "messaging/pending.hpp"

namespace halyard::messaging {

using Bell = std::shared_ptr<const Descriptor>;

/// What a wait shares with the driver's thread.
// NOLINTNEXTLINE(misc-use-internal-linkage): a class that the engine names has it as a member
struct Alarm {
  Bell bell;
  std::atomic<bool> has_rung = false;
};

namespace {

// Each takes a microsecond or so, and a callback tens of them.
constexpr int kPollsBeforeCallback = 256;

// On a stream of its own, so that it holds up nothing. Unlike a host function, a callback also runs
// when the device has failed.
void ring_after(const Event& event, const std::shared_ptr<Alarm>& alarm) {
  using Share = std::shared_ptr<Alarm>;
  const Queue queue{event.device()};
  queue.wait_for(event);
  const cuda::Scope scope{event.device().id()};
  auto state = std::make_unique<Share>(alarm);
  const cuda::Callback ring = [](cuda::Stream /*stream*/, cuda::Result /*result*/, void* own) {
    const std::unique_ptr<Share> share{static_cast<Share*>(own)};
    (*share)->has_rung = true;
    (*share)->bell->signal();
  };
  cuda::check(cuda::driver().stream_callback(queue.native_handle(), ring, state.get(), 0),
              "asking a device for a wake-up");
  std::ignore = state.release();
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): as `Alarm`
class PendingEvent final : public Pending, public Polled, public ListHook<PendingEvent> {
 public:
  PendingEvent(Engine& engine, detail::Completion& completion, Timeout timeout, const Event& event,
               const Bell& bell)
      : Pending{engine, completion, timeout}, event_{event}, bell_{bell} {}

  void cancel(const error_code& reason) override { complete(reason); }

  bool poll() override {
    const bool has_rung = alarm_ != nullptr && alarm_->has_rung;
    bool happened = false;
    if (!error_) error_ = attempt([&] { happened = event_.has_happened(); });
    // The program may have recorded its own event again since.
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
      alarm->bell = bell_;
      ring_after(event_, alarm);
      alarm_ = alarm;
    });
  }

 private:
  Event event_;
  const Bell& bell_;
  int polls_ = 0;
  std::shared_ptr<Alarm> alarm_;
  error_code error_;
};

class DeviceWaits final : public Resource {
 public:
  explicit DeviceWaits(Engine& engine)
      : engine_{engine}, watch_{engine.loop().poller(), [this] { on_bell(); }} {
    watch_.start(bell_->number(), EPOLLIN);
  }

  static DeviceWaits& of(Engine& engine) {
    if (engine.device_waits() == nullptr) {
      const auto waits = std::make_shared<DeviceWaits>(engine);
      engine.adopt(waits);
      engine.device_waits() = waits.get();
    }
    return *engine.device_waits();
  }

  void add(const Event& event, detail::Completion& completion, Timeout timeout) {
    auto& wait = *new PendingEvent{engine_, completion, timeout, event, bell_};
    waits_.push_back(wait);
    engine_.loop().keep_polling(wait);
  }

  void shut_down() override {
    watch_.stop();
    while (!waits_.empty()) waits_.front().cancel(aborted());
  }

 private:
  void on_bell() {
    bell_->clear();
    for (auto next = waits_.begin(); next != waits_.end();) next++->poll();
  }

  Engine& engine_;
  Bell bell_ = std::make_shared<Descriptor>(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd");
  Watch watch_;
  List<PendingEvent, PendingEvent> waits_;
};

void begin(detail::DeviceWaitRequest& request, detail::Completion& completion) {
  Engine& engine = request.target->engine;
  const error_code error = engine.is_shut_down() ? Error::worker_closed : attempt([&] {
    const Queue* queue = std::get_if<Queue>(&request.awaited);
    DeviceWaits::of(engine).add(
        queue != nullptr ? queue->record() : std::get<Event>(request.awaited), completion,
        request.options.timeout);
  });
  if (!error) return;
  completion.error = error;
  engine.complete(completion);
}

}  // namespace halyard::messaging
