#pragma once

#include <ostream>

#include "support/catch.hpp"
#include "support/side.hpp"

// A child process that owns a region and computes, and this one writing to it.
namespace test {

using halyard::Buffer;
using halyard::MemoryKind;
using halyard::Region;
using halyard::RemoteRegion;
using halyard::TransferPath;

struct Way {
  Fabric fabric;
  MemoryKind kind;
  TransferPath path;
};

std::ostream& operator<<(std::ostream& out, const Way& way);

/// Each test program that has the scenarios defines this.
std::vector<Way> all_ways();

#define EACH_WAY(way)                               \
  const Way way = GENERATE(from_range(all_ways())); \
  CAPTURE(way)

inline constexpr std::size_t kRegionSize = 2'400'000;

/// The child has the regions "data", of zeros, and "constant", a read-only `pattern`. Only its
/// progress thread polls.
struct Owned : Pair {
  explicit Owned(const Way& its_way);

  /// Asks the child, not through Halyard, whether "data" is `pattern(size, seed)` and then zeros.
  bool holds(std::size_t size, std::size_t seed = 0);
  /// The child's answer to one of: "handle", "deregister", "notified", "quit". It also
  /// obeys "exec".
  std::string ask(const std::string& order);

  /// Of the region's kind if that is a device's.
  [[nodiscard]] Buffer local(const Data& data) const;

  Way way;
  RemoteRegion remote;
};

Data contents_of(halyard::ConstView memory);

}  // namespace test
