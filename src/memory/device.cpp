#include <algorithm>
#include <array>
#include <atomic>
#include <boost/uuid/uuid_io.hpp>
#include <halyard/memory/device.hpp>
#include <tuple>
#include <vector>

#include "core/explained.hpp"
#include "core/local_rank.hpp"
#include "core/log.hpp"
#include "memory/cuda/allocation.hpp"
#include "memory/cuda/driver.hpp"
#include "memory/own_device.hpp"

namespace halyard {
namespace {

struct Choice {
  int id = 0;
  std::string reason;
  /// False for the fallback to the first device.
  bool is_assigned = true;
  bool is_shared = false;
};

int require_device(int id, const char* prefix) {
  cuda::driver();
  if (id >= 0 && id < Device::count()) return id;
  throw system_error{Error::no_device, concat(prefix, id, " is asked for, but the visible devices ",
                                              "are 0 to ", Device::count() - 1)};
}

Choice choose() {
  if (const std::optional<int> id = index_from_environment("HALYARD_DEVICE")) {
    return {require_device(*id, "HALYARD_DEVICE="), "by HALYARD_DEVICE"};
  }
  cuda::driver();
  const std::optional<LocalRank> local = local_rank();
  if (!local) return {.id = 0, .reason = "as the first", .is_assigned = false};
  return {
      .id = local->rank % Device::count(),
      .reason = concat("by node-local rank ", local->rank, " (", local->source, ')'),
      .is_shared = local->rank >= Device::count() || local->rank + Device::count() < local->size};
}

Choice warn_if_shared(Choice choice) {
  if (choice.is_shared) {
    choice.reason += "; shared with other ranks of this host, if they see the same devices";
    log(LogLevel::warn, "device ", choice.id, " of ", Device::count(), " is chosen ",
        choice.reason);
  }
  return choice;
}

constinit std::atomic<const Choice*> made_choice{nullptr};

const Choice& own_choice() {
  static const Choice& only = *(made_choice = new Choice{warn_if_shared(choose())});
  return only;
}

}  // namespace

std::optional<int> own_device_in_use() {
  const int count = Device::count();
  if (count == 0) return std::nullopt;
  std::vector<int> candidates;
  if (const Choice* choice = made_choice; choice != nullptr && choice->is_assigned)
    candidates.push_back(choice->id);
  // A bad setting is reported when the program asks for its device.
  std::ignore = attempt([&] {
    if (const Choice choice = choose(); choice.is_assigned) candidates.push_back(choice.id);
  });
  if (int current = 0; cuda::driver().context_device(&current) == cuda::Result::success)
    candidates.push_back(current);
  for (int device = 0; device < count; ++device) candidates.push_back(device);
  const auto found = std::ranges::find_if(candidates, cuda::is_in_use);
  return found == candidates.end() ? std::nullopt : std::optional{*found};
}

Device::Device() : id_{own_choice().id} {}

Device::Device(int id) : id_{require_device(id, "device ")} {}

Device Device::of(ConstView memory) {
  const cuda::Allocation allocation = cuda::allocation_at(memory.data());
  if (allocation.kind >= MemoryKind::device) return Device{allocation.device};
  throw system_error{Error::wrong_memory_kind, concat(memory.data(), " is on no device")};
}

int Device::count() { return cuda::device_count(); }

error_code Device::obstacle() { return cuda::obstacle(); }

std::string Device::name() const {
  std::array<char, 256> text{};
  cuda::check(cuda::driver().device_name(text.data(), text.size() - 1, cuda::handle_of(id_)),
              "asking for a device's name");
  return text.data();
}

std::string Device::uuid() const {
  cuda::Uuid bytes{};
  cuda::check(cuda::driver().device_uuid(&bytes, cuda::handle_of(id_)),
              "asking for a device's UUID");
  boost::uuids::uuid id{};
  std::ranges::copy(bytes, id.begin());
  return "GPU-" + boost::uuids::to_string(id);
}

std::string Device::describe() const {
  const Choice* choice = made_choice;
  return concat("device ", id_, " of ", count(), " (", name(), ", ", uuid(), ')',
                choice != nullptr && choice->id == id_ ? ", chosen " + choice->reason : "");
}

void Device::make_current() const {
  cuda::check(cuda::driver().context_set(cuda::primary_context(id_)), "making a device current");
}

}  // namespace halyard
