#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace halyard::storage {

/// Consecutive bytes of a file.
struct Run {
  [[nodiscard]] std::int64_t end() const { return offset + size; }

  std::int64_t offset = 0;
  std::int64_t size = 0;
};

using Runs = std::vector<Run>;

enum class Direction : bool { read, write };

/// One rank's read or write. Its places in the file are listed a few at a time, because the whole
/// list can be many times as large as the data.
struct Access {
  /// Where the data from byte `from` on lies. The list ends after `most` runs, or at the first byte
  /// whose offset is not `below` the limit.
  using Lister = std::function<Runs(std::int64_t from, std::int64_t below, std::size_t most)>;

  Direction direction = Direction::read;
  /// Host memory.
  std::span<std::byte> data{};
  Lister list{};
  /// Holds all runs.
  Run bounds{};
  /// Each run starts after the previous one has ended.
  bool is_ascending = true;
};

}  // namespace halyard::storage
