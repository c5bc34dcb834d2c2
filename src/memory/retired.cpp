#include "memory/retired.hpp"

#include <algorithm>
#include <list>
#include <mutex>
#include <utility>

#include "core/explained.hpp"

namespace halyard {
namespace {

struct Retired {
  std::mutex mutex;
  std::list<std::pair<Buffer, std::vector<Event>>> all;
};

Retired& retired() {
  static Retired& only = *new Retired;  // The driver may end before static objects do.
  return only;
}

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
  const std::scoped_lock lock{retired().mutex};
  retired().all.remove_if([](const auto& one) { return std::ranges::all_of(one.second, is_over); });
}

}  // namespace halyard
