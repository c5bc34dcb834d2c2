#include <algorithm>
#include <halyard/memory/buffer.hpp>
#include <halyard/memory/device_map.hpp>
#include <list>
#include <map>
#include <mutex>

#include "core/text.hpp"
#include "device/box.hpp"
#include "device/stream.hpp"
#include "memory/retired.hpp"

namespace halyard {
namespace {

std::string name_of(const Section& section) {
  return concat("the ", Box{section}.size(), " bytes from ", section.cover().data());
}

}  // namespace

/// Each public function holds the lock throughout, so that no thread finds a mapping half filled.
class DeviceMap::Table {
 public:
  using Direction = Box::Direction;

  /// What `enter` does with a section that is not mapped yet, and how `leave` ends a mapping.
  enum class Entry : std::uint8_t { copy, allocate, refuse };
  enum class Exit : std::uint8_t { release, copy, erase };

  explicit Table(Device device) : device_{device} {}
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  ~Table() {
    for (auto& [start, mapping] : mappings_) mapping.free();
  }

  [[nodiscard]] Device device() const { return device_; }

  MutableView enter(const Section& section, Entry entry, const OnQueue& queue) {
    if (section.cover().empty()) return kNothing;
    const std::scoped_lock lock{mutex_};
    const auto found = entry == Entry::refuse ? require(section) : find(section);
    if (found != mappings_.end()) {
      found->second.note_use(queue);
      ++found->second.references;
      return found->second.device_view_of(section);
    }
    Mapping mapping{section, {MemoryKind::device, section.cover().size(), device_}};
    const MutableView on_device = mapping.memory;
    if (entry == Entry::copy) copy(section, Direction::to_device, on_device, queue);
    mapping.note_use(queue);
    mappings_.emplace(address_of(section), std::move(mapping));
    longest_ = std::max(longest_, on_device.size());
    return on_device;
  }

  /// Zero also for a section that is only partly mapped.
  std::size_t references(const Section& section) try {
    const std::scoped_lock lock{mutex_};
    const auto found = find(section);
    return found == mappings_.end() ? 0 : found->second.references;
  } catch (const system_error&) {
    return 0;
  }

  MutableView device_view_of(const Section& section) {
    if (section.cover().empty()) return kNothing;
    const std::scoped_lock lock{mutex_};
    return require(section)->second.device_view_of(section);
  }

  void update(const Section& section, Direction direction, const OnQueue& queue) {
    if (section.cover().empty()) return;
    const std::scoped_lock lock{mutex_};
    Mapping& mapping = require(section)->second;
    copy(section, direction, mapping.device_view_of(section), queue);
    mapping.note_use(queue);
  }

  void leave(const Section& section, Exit exit, const OnQueue& queue) {
    const std::scoped_lock lock{mutex_};
    const auto found = find(section);
    if (found == mappings_.end()) return;
    Mapping& mapping = found->second;
    if (exit != Exit::erase && mapping.references > 1) {
      mapping.note_use(queue);
      --mapping.references;
      return;
    }
    if (exit == Exit::copy)
      copy(section, Direction::to_host, mapping.device_view_of(section), queue);
    mapping.note_use(queue);
    mapping.free();
    mappings_.erase(found);
  }

 private:
  struct Mapping {
    MutableView device_view_of(const Section& part) {
      return memory.subview(address_of(part) - address_of(section), part.cover().size());
    }

    void note_use(const OnQueue& queue) {
      if (!queue) return;
      while (!uses.empty() && uses.front().has_happened()) uses.pop_front();
      uses.push_back(queue->record());
    }

    void free() { retire(std::move(memory), {uses.begin(), uses.end()}); }

    Section section;
    Buffer memory;
    std::size_t references = 1;
    /// Events that mark the end of the queued work which may touch `memory`.
    std::list<Event> uses{};
  };

  using Mappings = std::multimap<std::uintptr_t, Mapping>;

  static constexpr MutableView kNothing{nullptr, 0, MemoryKind::device};

  // Sections of one array may interleave, so this tries every mapping that starts near enough.
  Mappings::iterator find(const Section& section) {
    const std::uintptr_t start = address_of(section);
    const auto end = mappings_.lower_bound(start + section.cover().size());
    for (auto next = mappings_.lower_bound(start - std::min(start, longest_)); next != end;
         ++next) {
      const std::size_t shared = Box{section}.shared_with(Box{next->second.section});
      if (shared == 0) continue;
      if (shared == Box{section}.size()) return next;
      throw system_error{Error::partly_present,
                         concat(name_of(section), " lie only partly in the mapping of ",
                                name_of(next->second.section))};
    }
    return mappings_.end();
  }

  Mappings::iterator require(const Section& section) {
    if (const auto found = find(section); found != mappings_.end()) return found;
    throw system_error{Error::not_present,
                       concat(name_of(section), " are not mapped to device ", device_.id())};
  }

  void copy(const Section& section, Direction direction, MutableView on_device,
            const OnQueue& queue) {
    const Box box{section};
    if (direction == Direction::to_host) box.require_writable();
    if (queue) return box.copy(direction, on_device, *queue);
    cuda::OwnStream stream{device_.id()};
    box.copy(direction, on_device, stream.queue());
    stream.wait();
  }

  Device device_;
  std::mutex mutex_;
  Mappings mappings_;
  std::size_t longest_ = 0;  // The size of the longest cover that was ever mapped.
};

DeviceMap::DeviceMap(Device device) : table_{std::make_unique<Table>(device)} {}

DeviceMap::~DeviceMap() = default;

MutableView DeviceMap::map_to(const Section& section, const OnQueue& queue) {
  return table_->enter(section, Table::Entry::copy, queue);
}

MutableView DeviceMap::allocate(const Section& section) {
  return table_->enter(section, Table::Entry::allocate, {});
}

MutableView DeviceMap::present(const Section& section) {
  return table_->enter(section, Table::Entry::refuse, {});
}

bool DeviceMap::is_present(const Section& section) const {
  return section.cover().empty() || references(section) != 0;
}

std::size_t DeviceMap::references(const Section& section) const {
  return table_->references(section);
}

MutableView DeviceMap::on_device(const Section& section) const {
  return table_->device_view_of(section);
}

void DeviceMap::update_device(const Section& section, const OnQueue& queue) {
  table_->update(section, Box::Direction::to_device, queue);
}

void DeviceMap::update_host(const Section& section, const OnQueue& queue) {
  table_->update(section, Box::Direction::to_host, queue);
}

void DeviceMap::release(const Section& section, const OnQueue& queue) {
  table_->leave(section, Table::Exit::release, queue);
}

void DeviceMap::map_from(const Section& section, const OnQueue& queue) {
  table_->leave(section, Table::Exit::copy, queue);
}

void DeviceMap::erase(const Section& section, const OnQueue& queue) {
  table_->leave(section, Table::Exit::erase, queue);
}

Device DeviceMap::device() const { return table_->device(); }

}  // namespace halyard
