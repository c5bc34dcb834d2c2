#pragma once

#include <cstdint>
#include <halyard/core/error.hpp>
#include <halyard/transfer/types.hpp>
#include <optional>
#include <string>
#include <vector>

#include "memory/piece_cursor.hpp"
#include "memory/shared_segment.hpp"

// The headers of a one-sided access by messages: the initiator's call, and the owner's reply.
namespace halyard::transfer {

inline constexpr std::size_t kLongestName = 1024;
/// As many extents as fit in one header.
inline constexpr std::size_t kMostExtents = 500;

/// An atomic operation on one 64-bit word of a region.
struct Atomic {
  std::uint64_t offset = 0;
  std::uint64_t operand = 0;
  /// Set for a compare-and-swap. Otherwise the operand is added.
  std::optional<std::uint64_t> expected{};

  /// Why the operation is impossible on a region of this size, kind and address, or zero.
  [[nodiscard]] Error check(std::uint64_t size, MemoryKind kind, std::uintptr_t address) const;
  /// Returns the earlier value.
  std::uint64_t apply(void* memory) const;

  bool operator==(const Atomic&) const = default;
};

struct Access {
  enum class What : std::uint8_t { open = 1, open_by_name, write, read, add, compare_swap, attach };

  What what{};
  /// For a read: the reply must be sent as copies, never by a zero-copy transfer.
  bool copies_only = false;
  /// For an open: the answer should have an `IssuedKey`.
  bool wants_key = false;
  /// An `attach` asks the owner for an endpoint for put and get. It has the keys' epoch here, and
  /// the address of the initiator's UCX worker as its `name`.
  std::uint64_t region = 0;
  std::string name{};
  std::vector<Extent> extents{};
  Atomic atomic{};

  [[nodiscard]] std::vector<std::byte> encode() const;
  static std::optional<Access> decode(Bytes header);

  bool operator==(const Access&) const = default;
};

/// What the description of a grant has beyond that of a region.
struct GrantTerms {
  /// The owner cuts an access into a piece for each extent. Up to this size, those fit in one list.
  std::uint64_t most_per_access = 0;
  // The rest is zero unless the grant can be mapped.
  std::uint64_t region_size = 0;
  std::uint64_t table_size = 0;
  /// The file that holds the grant's `Gate`. `size` is the offset at which its range ends.
  SharedSegment::Handle gate{};
};

struct Description {
  std::uint64_t id = 0;
  std::uint64_t size = 0;
  MemoryKind kind{};
  bool read_only = false;
  /// The file that holds a mappable region. `size` is the offset at which the region's range ends,
  /// or zero if the region cannot be mapped.
  SharedSegment::Handle segment{};
  /// Set for a grant. `size` is then the sum of its extents, and `segment` is that of its region.
  std::optional<GrantTerms> grant{};
};

/// What lets one connection's peer put to a region and get from it.
struct RdmaKey {
  /// The owner voids all of that peer's keys at once, by starting a new epoch.
  std::uint64_t epoch = 0;
  std::uint64_t address = 0;
  std::string packed{};

  bool operator==(const RdmaKey&) const = default;
};

/// A key, and the owner's UCX worker at which it holds.
struct IssuedKey {
  RdmaKey key{};
  std::uint64_t worker = 0;
  std::string worker_address{};

  bool operator==(const IssuedKey&) const = default;
};

/// Leaves room in a header for the rest of an answer.
inline constexpr std::size_t kLongestKey = 8000;

struct Answer {
  /// Zero for success.
  Error error{};
  /// The earlier value, for an atomic operation.
  std::uint64_t value = 0;
  /// Set for an open that succeeded.
  std::optional<Description> region{};
  /// If the open wanted a key: either that, or why there is none.
  std::optional<IssuedKey> issued{};
  std::string no_key{};

  [[nodiscard]] std::vector<std::byte> encode() const;
  static std::optional<Answer> decode(Bytes header);
};

RegionHandle handle_for(std::uint64_t id);
/// Throws `bad_argument` or `version_mismatch`.
std::uint64_t id_in(const RegionHandle& handle);

}  // namespace halyard::transfer
