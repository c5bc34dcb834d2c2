// `DistributedWindow`, the handle to a window.

#include <algorithm>
#include <mutex>
#include <utility>

#include "communicator/one_sided/mpi_support.hpp"
#include "communicator/one_sided/update.hpp"
#include "communicator/one_sided/window.hpp"

namespace halyard {
namespace communicator::one_sided {
namespace {

Window& window_behind(const DistributedWindow& handle) {
  detail::Object* const target = target_of(handle);
  if (target == nullptr) detail::throw_empty_handle();
  return window_of(*target);
}

// Waits for the worker lock however long that takes, because the program may then free the memory.
void close_and_wait(Window& window) {
  if (!window.is_this_processes()) return;
  const Scheduler::Guard guard{window.engine()};
  window.shut_down();
  window.drop_region();
}

}  // namespace

WindowHandle::WindowHandle(std::shared_ptr<messaging::Handle> its_communicator,
                           std::shared_ptr<Window> its_window)
    : Handle{its_communicator->engine},
      communicator{std::move(its_communicator)},
      window{std::move(its_window)} {}

WindowHandle::~WindowHandle() {
  if (!window->is_this_processes()) return;
  const Scheduler::Guard guard{engine};
  window = nullptr;
}

// The program's handle gets its own reference count, because a request that waits for the worker
// lock keeps the state alive, and must not keep the window open.
DistributedWindow WindowHandle::create(std::shared_ptr<messaging::Handle> communicator,
                                       std::shared_ptr<Window> window) {
  const auto state = std::make_shared<WindowHandle>(std::move(communicator), std::move(window));
  return detail::HandleAccess::handle_from<DistributedWindow>(
      {state.get(), [state](WindowHandle* /*last*/) { close_and_wait(*state->window); }});
}

detail::Object* target_of(const DistributedWindow& handle) {
  return detail::HandleAccess::state_of(handle);
}

std::byte* memory_of(const DistributedWindow& handle, int rank) {
  return window_behind(handle).checked_part(rank).memory;
}

[[gnu::flatten]] void update_memory(detail::Object& window, int rank, const Update& update,
                                    std::span<std::byte> bytes, const void* input, void* output) {
  Window& state = window_of(window);
  const std::scoped_lock updating{state.part(rank).control->updating};
  apply(update, state.custom(), bytes,
        {.input = static_cast<const std::byte*>(input), .output = static_cast<std::byte*>(output)});
}

error_code check_part(const DistributedWindow& handle, int rank) {
  Window& window = window_behind(handle);
  Scheduler& scheduler = window.engine();
  const Scheduler::Guard guard{scheduler};
  scheduler.loop().yields() ? scheduler.poll_once() : scheduler.note_blocking_call(guard);
  return window.obstacle(rank);
}

void lock_shared(DistributedWindow& handle, std::span<const int> ranks) {
  Window& window = window_behind(handle);
  for (int awaited = ranks.front();;) {
    handle.lock(awaited, LockMode::shared);
    const Scheduler::Guard guard{window.engine()};
    const auto refused = std::ranges::find_if_not(ranks, [&](int rank) {
      return rank == awaited || window.locks().try_take(rank, LockMode::shared);
    });
    if (refused == ranks.end()) return;
    for (const int rank : ranks) {
      if (window.part(rank).held) window.locks().unlock(rank);
    }
    awaited = *refused;
  }
}

bool attach(const DistributedWindow& handle, ConstView memory) {
  Window& window = window_behind(handle);
  require_host_memory(memory, "a window's memory");
  const Scheduler::Guard guard{window.engine()};
  return window.attached()->attach(memory);
}

bool detach(const DistributedWindow& handle, const void* start) {
  Window& window = window_behind(handle);
  const Scheduler::Guard guard{window.engine()};
  return window.attached()->detach(start);
}

}  // namespace communicator::one_sided

MutableView DistributedWindow::local() const {
  auto& window = communicator::one_sided::window_behind(*this);
  const auto& own = window.part(window.group().rank());
  return {own.memory, own.size};
}

std::uint64_t DistributedWindow::size_of(int rank) const {
  return communicator::one_sided::window_behind(*this).checked_part(rank).size;
}

bool DistributedWindow::is_direct(int rank) const {
  return communicator::one_sided::window_behind(*this).checked_part(rank).path !=
         communicator::one_sided::WindowPart::Path::messages;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the window
void DistributedWindow::unlock(int rank) {
  auto& window = communicator::one_sided::window_behind(*this);
  const Scheduler::Guard guard{window.engine()};
  window.locks().unlock(rank);
}

DistributedWindow::executor_type DistributedWindow::get_executor() const {
  return messaging::state_of<detail::Object>(state_).executor;
}

}  // namespace halyard
