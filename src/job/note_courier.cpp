#include "job/note_courier.hpp"

#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <utility>

#include "core/explained.hpp"
#include "core/log.hpp"
#include "memory/per_process.hpp"

namespace halyard::job {
namespace {

/// Makes `exit` wait for as long as it exists.
class ExitDelay {
 public:
  ExitDelay() {
    [[maybe_unused]] static const int registered = std::atexit([] {
      for (int left = count(); left != 0; left = count()) count().wait(left);
    });
    ++count();
  }
  ExitDelay(const ExitDelay&) = delete;
  ExitDelay& operator=(const ExitDelay&) = delete;
  ~ExitDelay() {
    --count();
    count().notify_all();
  }

 private:
  struct Count : std::atomic<int> {};

  // A forked child has none of its parent's couriers.
  static Count& count() { return per_process<Count>(); }
};

}  // namespace

NoteCourier::NoteCourier(messaging::Engine& engine, std::vector<NoteParcel> parcels,
                         std::vector<Socket> held, bool is_patient)
    : engine_{engine},
      is_patient_{is_patient},
      deliveries_{[parcels = std::move(parcels), held = std::move(held),
                   delay = is_patient ? std::make_unique<ExitDelay>() : nullptr,
                   patience = engine.settings().connect_timeout]() mutable {
        const std::unique_ptr<ExitDelay> ended_at_return = std::move(delay);
        const std::vector<Socket> closed_at_return = std::move(held);
        deliver_notes(std::move(parcels), patience);
      }},
      finished_{engine.poller(), [this] { on_finished(); }} {
  finished_.start(deliveries_.descriptor(), EPOLLIN);
  wait(Clock::now() + std::chrono::milliseconds{500});
}

void NoteCourier::log_failure(const error_code& error) {
  log(LogLevel::warn, "cannot tell all ranks that this one has left: ", error.message());
}

void NoteCourier::wait(Clock::time_point end) const {
  using std::chrono::milliseconds;
  pollfd event{.fd = deliveries_.descriptor(), .events = POLLIN, .revents = 0};
  for (Clock::time_point now = Clock::now(); now < end; now = Clock::now()) {
    const auto left = std::min(std::chrono::ceil<milliseconds>(end - now), milliseconds{60'000});
    if (::poll(&event, 1, static_cast<int>(left.count())) > 0) return;
  }
}

void NoteCourier::on_finished() {
  finished_.stop();
  if (const error_code error = attempt([&] { deliveries_.result(); })) log_failure(error);
  engine_.resources().retire(*this);
}

// For a worker that ends with its executor's context, and so has not lingered.
void NoteCourier::destroy() {
  if (is_patient_) wait(Clock::time_point::max());
  finished_.stop();
}

}  // namespace halyard::job
