#include "mpi/messages/type_walker.hpp"

#include <cstring>

namespace halyard::mpi {
namespace {

/// From this size on, a link copies runs faster from where they lie than after packing.
constexpr MPI_Count kLongRun = 1024;

// A size that the compiler knows takes a move or two, where `memcpy` takes a call and branches.
template <std::size_t kSize>
constexpr auto copy_exactly = [](std::byte* to, const std::byte* from, std::size_t /*size*/) {
  std::memcpy(to, from, kSize);
};

/// For a size from `kHalf` to twice that.
template <std::size_t kHalf>
constexpr auto copy_both_ends = [](std::byte* to, const std::byte* from, std::size_t size) {
  std::memcpy(to, from, kHalf);
  std::memcpy(to + size - kHalf, from + size - kHalf, kHalf);
};

/// Packs a row, or unpacks it if the packed bytes are const. Returns their end.
template <class Byte>
Byte* move_row(TypeWalker::Row row, Byte* packed) {
  const auto size = static_cast<std::size_t>(row.size);
  [[maybe_unused]] const MPI_Aint ahead = std::min<MPI_Count>(row.count, 16) * row.stride;
  const auto move_with = [&](auto copy_run) {
#pragma GCC unroll 4
    for (MPI_Count left = row.count; left != 0; --left) {
      auto* run = reinterpret_cast<std::byte*>(row.address);
      if constexpr (std::is_const_v<Byte>) {
        // Processors foresee loads with a long stride, but not stores.
        __builtin_prefetch(reinterpret_cast<void*>(row.address + ahead));
        copy_run(run, packed, size);
      } else {
        copy_run(packed, run, size);
      }
      row.address += row.stride;
      packed += size;
    }
    return packed;
  };
  if (size == 8) return move_with(copy_exactly<8>);
  if (size == 4) return move_with(copy_exactly<4>);
  if (size > 64)
    return move_with([](auto* to, auto* from, std::size_t all) { std::memcpy(to, from, all); });
  if (size > 32) return move_with(copy_both_ends<32>);
  if (size > 16) return move_with(copy_both_ends<16>);
  if (size == 16) return move_with(copy_exactly<16>);
  if (size > 8) return move_with(copy_both_ends<8>);
  if (size > 4) return move_with(copy_both_ends<4>);
  return size == 1 ? move_with(copy_exactly<1>) : move_with(copy_both_ends<2>);
}

}  // namespace

void TypeWalker::enter(const TypeMap& type, MPI_Aint address, MPI_Count count) {
  if (type.is_contiguous(count)) {
    row_ = {address + type.true_bounds.low, count * type.size, 1, 0};
  } else if (type.is_one_run) {
    row_ = {address + type.true_bounds.low, type.size, count, type.extent()};
  } else {
    levels_.push_back({&type, address, count});
  }
}

void TypeWalker::find_row() {
  while (row_.count == 0) {
    Level& level = levels_.back();
    if (level.blocks == level.type->blocks.size()) {
      level.blocks = 0;
      level.address += level.type->extent();
      if (--level.elements_left == 0) levels_.pop_back();
      continue;
    }
    const Blocks& some = level.type->blocks[level.blocks];
    const TypeMap& inner = *some.type;
    const MPI_Aint start = level.address + some.offset + (level.block * some.stride);
    if (inner.is_contiguous(some.length)) {
      row_ = {start + inner.true_bounds.low, some.length * inner.size, some.count, some.stride};
      ++level.blocks;
      return;
    }
    if (++level.block == some.count) {
      level.block = 0;
      ++level.blocks;
    }
    enter(inner, start, some.length);
  }
}

template <class Visit>
void TypeWalker::advance(std::uint64_t bytes, Visit visit) {
  offset_ += bytes;
  for (auto left = static_cast<MPI_Count>(bytes); left != 0;) {
    find_row();
    Row part = row_;
    if (within_run_ != 0 || left < row_.size) {
      part = {row_.address + within_run_, std::min(left, row_.size - within_run_), 1, 0};
      within_run_ = (within_run_ + part.size) % row_.size;
    } else if (left < row_.count * row_.size) {
      part.count = left / row_.size;
    }
    visit(part);
    left -= part.count * part.size;
    if (within_run_ != 0) continue;
    row_.count -= part.count;
    row_.address += part.count * row_.stride;
  }
}

void TypeWalker::seek(std::uint64_t offset) {
  if (offset < offset_) {
    levels_.clear();
    row_ = {};
    within_run_ = 0;
    offset_ = 0;
    enter(type_, address_, count_);
  }
  advance(offset - offset_, [](const Row& /*skipped*/) {});
}

[[gnu::flatten]] void TypeWalker::pack(std::uint64_t offset, std::span<std::byte> to) {
  if (offset != offset_) seek(offset);
  std::byte* next = to.data();
  advance(to.size(), [&](const Row& row) { next = move_row(row, next); });
}

[[gnu::flatten]] void TypeWalker::unpack(std::uint64_t offset, Bytes from) {
  if (offset != offset_) seek(offset);
  const std::byte* next = from.data();
  advance(from.size(), [&](const Row& row) { next = move_row(row, next); });
}

void TypeWalker::list_long_runs(std::uint64_t offset, std::size_t size,
                                std::vector<ConstView>& runs) {
  if (size == 0) return;
  seek(offset);
  find_row();
  if (row_.size < kLongRun) return;
  advance(size, [&](const Row& row) {
    for (MPI_Count i = 0; i < row.count; ++i) {
      runs.emplace_back(reinterpret_cast<void*>(row.address + (i * row.stride)),
                        static_cast<std::size_t>(row.size));
    }
  });
}

}  // namespace halyard::mpi
