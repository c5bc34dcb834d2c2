#pragma once

#include <cstddef>
#include <halyard/core/export.hpp>
#include <halyard/memory/queue.hpp>
#include <halyard/memory/section.hpp>
#include <memory>
#include <optional>

namespace halyard {

/// Counted copies of host arrays on a device, by OpenACC's rules. Thread-safe.
///
/// A section is present if one mapping has all its elements. One that only overlaps a mapping is
/// refused with `partly_present`. A view that is returned is the device's twin of the section's
/// `cover()`: it starts at the section's first element, and has the host array's strides.
///
/// With a queue, copies run in its order, and the memory is not freed before the work that it has
/// so far is done. Without one, a call returns when it is done, and waits for no queue.
class HALYARD_API DeviceMap {
 public:
  using OnQueue = std::optional<Queue>;

  explicit DeviceMap(Device device = {});
  DeviceMap(const DeviceMap&) = delete;
  DeviceMap& operator=(const DeviceMap&) = delete;
  /// Frees all mappings, and copies nothing.
  ~DeviceMap();

  // These three add a reference to a section that is present, and do nothing else to it.

  /// Allocates and copies to the device.
  MutableView map_to(const Section& section, const OnQueue& queue = {});
  /// Only allocates.
  MutableView allocate(const Section& section);
  /// Throws `not_present`.
  MutableView present(const Section& section);

  // These change no count. All but `is_present` and `references` throw `not_present`.

  [[nodiscard]] bool is_present(const Section& section) const;
  [[nodiscard]] std::size_t references(const Section& section) const;
  [[nodiscard]] MutableView on_device(const Section& section) const;
  void update_device(const Section& section, const OnQueue& queue = {});
  void update_host(const Section& section, const OnQueue& queue = {});

  // These free the whole mapping that has the section, and do nothing if there is none.

  /// Drops a reference, and frees with the last one.
  void release(const Section& section, const OnQueue& queue = {});
  /// The same, but before it frees, it copies the section to the host.
  void map_from(const Section& section, const OnQueue& queue = {});
  /// Frees whatever the count is.
  void erase(const Section& section, const OnQueue& queue = {});

  [[nodiscard]] Device device() const;

 private:
  class Table;

  std::unique_ptr<Table> table_;
};

}  // namespace halyard
