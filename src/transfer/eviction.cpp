#include "transfer/eviction.hpp"

#include <algorithm>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"

namespace halyard::transfer {
namespace {

using namespace std::chrono_literals;

constexpr messaging::Clock::duration kTimeForWriters = 50ms;
constexpr messaging::Clock::duration kShortestPause = 50us;

}  // namespace

void Eviction::start(messaging::Engine& engine, std::shared_ptr<MappedMemory> memory,
                     std::function<bool()> is_awaited, OnEnd on_end) {
  if (!memory->has_writers()) return on_end({});
  const auto eviction = std::make_shared<Eviction>(engine, std::move(memory), std::move(is_awaited),
                                                   std::move(on_end));
  if (engine.is_shut_down()) return eviction->shut_down();
  engine.adopt(eviction);
  eviction->on_timer();
}

Eviction::Eviction(messaging::Engine& engine, std::shared_ptr<MappedMemory> memory,
                   std::function<bool()> is_awaited, OnEnd on_end)
    : engine_{engine},
      memory_{std::move(memory)},
      is_awaited_{std::move(is_awaited)},
      on_end_{std::move(on_end)},
      timer_{[this] { on_timer(); }} {}

void Eviction::on_timer() {
  if (!is_awaited_() || !memory_->has_writers()) return end({});
  const messaging::Clock::duration waited = messaging::Clock::now() - start_;
  messaging::Clock::duration pause = std::clamp(waited / 8, kShortestPause, kTimeForWriters);
  if (waited >= kTimeForWriters && !memory_->may_be_pinned()) {
    if (const error_code error = attempt([&] { memory_->detach_some(); })) return end(error);
    pause = kShortestPause;
  } else if (waited >= engine_.settings().peer_timeout) {
    return end(explained(timed_out(),
                         "a peer stands still in a write, and the region's pages may be pinned"));
  }
  engine_.loop().poller().start_timer(timer_, pause);
}

// No loop is left to wait in.
void Eviction::shut_down() {
  if (!on_end_) return;
  end(attempt([&] {
    while (is_awaited_() && memory_->has_writers()) {
      if (memory_->may_be_pinned())
        throw system_error{Error::worker_closed, "a peer is still writing to the region"};
      memory_->detach_some();
    }
  }));
}

void Eviction::end(const error_code& error) {
  timer_.stop_timer();
  std::exchange(on_end_, nullptr)(error);
  engine_.retire(*this);
}

}  // namespace halyard::transfer
