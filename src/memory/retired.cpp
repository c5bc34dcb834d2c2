#include "memory/retired.hpp"

#include <algorithm>
#include <list>
#include <mutex>
#include <utility>

#include "core/explained.hpp"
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

}  // namespace

void retire(Buffer buffer, std::vector<Event> unused_after) {
  if (std::ranges::all_of(unused_after, is_over)) return;
  const std::scoped_lock lock{retired().mutex};
  retired().all.emplace_back(std::move(buffer), std::move(unused_after));
}

void free_retired() {
  decltype(Retired::all) over;  // Freed after unlocking, because it may wait for kernels.
  const std::scoped_lock lock{retired().mutex};
  auto& all = retired().all;
  for (auto next = all.begin(); next != all.end();) {
    const auto one = next++;
    if (std::ranges::all_of(one->second, is_over)) over.splice(over.end(), all, one);
  }
}

}  // namespace halyard
