#pragma once

#include <sys/uio.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "memory/per_process.hpp"
#include "transfer/region_store.hpp"

namespace halyard::transfer {

/// The shared memory through which a peer writes to a grant that it has mapped. The grant's
/// `ExtentTable` follows it.
///
/// A writer that checked a flag and then copied could be stopped in between. So the kernel copies,
/// and takes its list of targets from here. The owner spoils all lists when it closes the gate. A
/// process stops only outside a system call, so a stopped writer has either finished its copy, or
/// will be refused it.
struct Gate {
  /// One copy that is under way.
  struct Slot {
    /// Zero while the slot is free.
    std::atomic<std::int32_t> thread;
    std::array<iovec, 15> targets;
  };

  /// A length that makes the kernel refuse a whole list, before it copies anything.
  static constexpr std::size_t kSpoilt = SIZE_MAX;

  static std::size_t range_size(std::size_t table_size);
  static Gate& at(const Pages& range) { return *reinterpret_cast<Gate*>(range.get()); }
  static std::byte* table_in(const Pages& range) { return range.get() + sizeof(Gate); }

  /// Tells the owner that the gate whose range ends at `file.handle().size` may have a writer. That
  /// lasts until `file` is closed and all mappings made from it have gone. Throws
  /// `path_unavailable`.
  static void announce_writer(const SharedFile& file);

  /// A freed gate reads as zeros: it is closed, and its lists are empty.
  std::atomic<bool> is_open;
  std::array<Slot, 12> slots;
};

/// A gate as the owner of the grant sees it.
class OwnGate {
 public:
  /// Throws `out_of_memory` or a system error.
  OwnGate(std::shared_ptr<RegionStore> store, const std::vector<std::byte>& table);
  OwnGate(const OwnGate&) = delete;
  OwnGate& operator=(const OwnGate&) = delete;
  ~OwnGate();

  [[nodiscard]] const SharedFile::Handle& handle() const { return range_.handle; }

  /// The kernel starts no copy after this.
  void close();
  /// After `close`: whether the kernel may still be copying for a writer.
  [[nodiscard]] bool has_writers() const;

 private:
  std::shared_ptr<RegionStore> store_;
  RegionStore::Range range_;
  Pages pages_;
  Provenance provenance_;
};

}  // namespace halyard::transfer
