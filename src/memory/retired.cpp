#include "memory/retired.hpp"

#include <algorithm>
#include <list>
#include <map>
#include <mutex>
#include <tuple>
#include <utility>

#include "core/explained.hpp"
#include "memory/cuda/allocation.hpp"
#include "memory/cuda/device_wide.hpp"
#include "memory/cuda/driver.hpp"
#include "memory/per_process.hpp"

namespace halyard {
namespace {

struct Retired {
  std::mutex mutex;
  std::list<std::pair<Buffer, std::vector<Event>>> all;
};

Retired& retired() { return per_process<Retired>(); }

bool is_over(const Event& event) {
  bool happened = false;
  // A device that has failed does no more work.
  return attempt([&] { happened = event.has_happened(); }).failed() || happened;
}

/// Tensors whose last user may have queued work on any stream. Only freeing device memory waits for
/// all streams without spoiling a capture, so a small allocation on each device serves as a fence.
struct GivenBack {
  std::mutex mutex;
  std::vector<Buffer> buffers;
  std::size_t bytes = 0;
  std::map<int, void*> fences;
};

void free_after_fences() {
  auto& given = per_process<GivenBack>();
  std::unique_lock lock{given.mutex};
  const std::vector<Buffer> buffers = std::exchange(given.buffers, {});
  const std::map<int, void*> fences = std::exchange(given.fences, {});
  given.bytes = 0;
  lock.unlock();
  for (const auto& [device, fence] : fences) {
    if (fence == nullptr) {
      // The device was full, and waiting for it matters more than a capture.
      cuda::release(
          device, +[](void* /*none*/) { return cuda::driver().context_synchronize(); }, fence);
    } else {
      cuda::release(device, cuda::driver().free, fence);
    }
  }
}

}  // namespace

void detail::free_after_device_work(Buffer buffer) noexcept {
  constexpr std::chrono::milliseconds delay{1000};
  constexpr std::size_t most_bytes = std::size_t{128} << 20U;
  if (buffer.empty() || !needs_device(buffer.kind())) return;
  std::ignore = attempt([&] {
    const int device = cuda::allocation_at(buffer.data()).device;
    const cuda::Scope scope{device};
    auto& given = per_process<GivenBack>();
    const std::scoped_lock lock{given.mutex};
    if (void*& fence = given.fences[device]; fence == nullptr) cuda::driver().allocate(&fence, 1);
    const std::size_t before = std::exchange(given.bytes, given.bytes + buffer.size());
    given.buffers.push_back(std::move(buffer));
    if (before <= most_bytes && given.bytes > most_bytes) {
      cuda::post_device_wide(free_after_fences);
    } else if (before == 0) {
      cuda::post_device_wide(free_after_fences, delay);
    }
  });
}

bool free_given_back() {
  auto& given = per_process<GivenBack>();
  if (const std::scoped_lock lock{given.mutex}; given.buffers.empty()) return false;
  return cuda::try_device_wide(free_after_fences);
}

void retire(Buffer buffer, std::vector<Event> unused_after) {
  if (std::ranges::all_of(unused_after, is_over)) return;
  const std::scoped_lock lock{retired().mutex};
  retired().all.emplace_back(std::move(buffer), std::move(unused_after));
}

void free_retired() {
  decltype(Retired::all) over;  // Freed after unlocking, because an owner may do anything.
  const std::scoped_lock lock{retired().mutex};
  auto& all = retired().all;
  for (auto next = all.begin(); next != all.end();) {
    const auto one = next++;
    if (std::ranges::all_of(one->second, is_over)) over.splice(over.end(), all, one);
  }
}

}  // namespace halyard
