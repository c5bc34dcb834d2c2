#pragma once

#include <cstddef>
#include <halyard/core/export.hpp>
#include <halyard/memory/queue.hpp>
#include <halyard/memory/section.hpp>
#include <memory>
#include <optional>

namespace halyard {

/// Reference-counted copies of host arrays on a device, by OpenACC's rules. Thread-safe.
///
/// A section is present if one mapping has all its elements. One that only overlaps a mapping is
/// refused with `partly_present`. A returned view is the device's copy of the section's `cover()`:
/// it starts at the section's first element, and has the host array's strides.
///
/// Given a queue, a call copies in the queue's order, and frees no memory before the queue's
/// earlier work is done. Without a queue, a call blocks until it is done, and waits for no queue.
class HALYARD_API DeviceMap {
 public:
  using OnQueue = std::optional<Queue>;

  explicit DeviceMap(Device device = {});
  DeviceMap(const DeviceMap&) = delete;
  DeviceMap& operator=(const DeviceMap&) = delete;
  /// Frees all mappings, and copies nothing.
  ~DeviceMap();

  /// Adds a reference if the section is present. Otherwise allocates it and copies it to the
  /// device.
  MutableView map_to(const Section& section, const OnQueue& queue = {});
  /// Adds a reference if the section is present. Otherwise allocates it, and copies nothing.
  MutableView allocate(const Section& section);
  /// Adds a reference if the section is present. Otherwise throws `not_present`.
  MutableView present(const Section& section);

  // These five leave the reference count unchanged.

  [[nodiscard]] bool is_present(const Section& section) const;
  [[nodiscard]] std::size_t references(const Section& section) const;
  /// The device's copy of the section. Throws `not_present`.
  [[nodiscard]] MutableView on_device(const Section& section) const;
  /// Copies the section from the host to the device. Throws `not_present`.
  void update_device(const Section& section, const OnQueue& queue = {});
  /// Copies the section from the device to the host. Throws `not_present`.
  void update_host(const Section& section, const OnQueue& queue = {});

  /// Drops a reference to the mapping that has the section, and frees the whole mapping with the
  /// last one. Does nothing if the section is not present.
  void release(const Section& section, const OnQueue& queue = {});
  /// Like `release`, but copies the section to the host before the mapping is freed.
  void map_from(const Section& section, const OnQueue& queue = {});
  /// Like `release`, but frees the mapping whatever its reference count is.
  void erase(const Section& section, const OnQueue& queue = {});

  [[nodiscard]] Device device() const;

 private:
  class Table;

  std::unique_ptr<Table> table_;
};

}  // namespace halyard
