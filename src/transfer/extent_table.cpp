#include "transfer/extent_table.hpp"

#include <halyard/core/limits.hpp>

#include "core/text.hpp"
#include "protocol/wire.hpp"
#include "transfer/access.hpp"

namespace halyard::transfer {

ExtentTable::ExtentTable(std::span<const Extent> extents, std::uint64_t region_size) {
  for (const Extent& extent : extents) {
    if (append(extent, region_size)) continue;
    throw system_error{Error::out_of_bounds,
                       concat("the extent of ", extent.size, " bytes at offset ", extent.offset,
                              " does not lie within the region's ", region_size)};
  }
}

bool ExtentTable::append(Extent extent, std::uint64_t region_size) {
  if (!extent.lies_within(region_size) || extent.size >= ConstView::impossible_size - size())
    return false;
  if (extent.size == 0) return true;
  if (extents_.empty() || extents_.back().offset + extents_.back().size != extent.offset) {
    extents_.push_back({extent.offset, 0});
    ends_.push_back(size());
  }
  extents_.back().size += extent.size;
  ends_.back() += extent.size;
  return true;
}

// Each run of an access has two parts at its ends, and whole extents between them.
std::uint64_t ExtentTable::most_per_access() const {
  std::uint64_t smallest = UINT32_MAX;
  for (const Extent& extent : extents_) smallest = std::min(smallest, extent.size);
  return smallest * (limits::max_pieces - (2 * kMostExtents));
}

std::vector<std::byte> ExtentTable::encode() const {
  std::vector<std::byte> bytes(extents_.size() * sizeof(Extent));
  protocol::WireWriter out{bytes.data()};
  for (const auto& [offset, size] : extents_) {
    out.put(offset);
    out.put(size);
  }
  return bytes;
}

std::optional<ExtentTable> ExtentTable::decode(Bytes bytes, std::uint64_t region_size) {
  ExtentTable table;
  protocol::WireReader in{bytes};
  while (in.ok() && !in.rest().empty()) {
    if (!table.append({in.take<std::uint64_t>(), in.take<std::uint64_t>()}, region_size))
      return std::nullopt;
  }
  if (!in.ok()) return std::nullopt;
  return table;
}

}  // namespace halyard::transfer
