#include "transfer/batch.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "memory/measure.hpp"
#include "transfer/access.hpp"

namespace halyard::transfer {
namespace {

// Bounds the time of one step.
constexpr std::size_t kChecksAtATime = 2048;
constexpr std::size_t kBytesPerAccess = std::size_t{64} << 20U;

}  // namespace

bool Batch::check_some(std::uint64_t region_size) {
  std::optional<cuda::KnownAllocations> known;
  for (const std::size_t end = std::min(blocks_.size(), checked_ + kChecksAtATime); checked_ < end;
       ++checked_) {
    const WriteBlock block = blocks_[checked_];
    const auto name = [&] {
      return blocks_.size() == 1 ? "the block" : concat("block ", checked_);
    };
    if (!known && !is_plain(block.data)) known.emplace();
    if (check_piece(block.data) != kNoError) require_usable(block.data, name().c_str());
    if (!Extent{block.offset, block.data.size()}.lies_within(region_size)) {
      throw system_error{Error::out_of_bounds,
                         concat(name(), ", ", block.data.size(), " bytes at offset ", block.offset,
                                ", does not lie within the region's ", region_size)};
    }
    if (!block.data.empty()) keep(block);
  }
  return checked_ == blocks_.size();
}

void Batch::keep(const WriteBlock& block) {
  if (kept_ != 0) {
    WriteBlock& last = blocks_[kept_ - 1];
    const ConstView both{last.data.data(), last.data.size() + block.data.size(), last.data.kind()};
    // A device's neighbouring allocations cannot be copied as one.
    if (last.offset + last.data.size() == block.offset && both.kind() == block.data.kind() &&
        both.subview(last.data.size()).data() == block.data.data() &&
        check_piece(both) == kNoError) {
      last.data = both;
      return;
    }
  }
  blocks_[kept_++] = block;
}

WriteBlock Batch::take(std::size_t most) {
  WriteBlock& next = blocks_[taken_];
  const WriteBlock part{next.offset, next.data.subview(0, most)};
  next = {next.offset + part.data.size(), next.data.subview(most)};
  if (next.data.empty()) ++taken_;
  return part;
}

std::vector<WriteBlock> Batch::take_for_one_access(std::size_t most) {
  std::vector<WriteBlock> blocks;
  for (std::size_t room = std::min(most, kBytesPerAccess);
       room != 0 && blocks.size() < kMostExtents && !is_spent();)
    room -= blocks.emplace_back(take(room)).data.size();
  return blocks;
}

void Batch::put_back(const WriteBlock& block) {
  blocks_.resize(kept_);
  blocks_.push_back(block);
  checked_ = ++kept_;
}

}  // namespace halyard::transfer
