#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <halyard/core/error.hpp>
#include <halyard/core/limits.hpp>
#include <halyard/memory/view.hpp>
#include <optional>
#include <span>

#include "memory/cuda/allocation.hpp"

namespace halyard {

inline constexpr std::uint64_t kImpossibleSize = ConstView::impossible_size;

/// Success, as an `Error`, which is cheaper to pass around than an `error_code`.
inline constexpr Error kNoError{};

template <class View>
bool is_valid(const View& piece) {
  return piece.size() < kImpossibleSize && (piece.data() != nullptr || piece.empty());
}

/// Includes managed memory: the CPU could copy that, but it would move the pages to the host.
template <class View>
bool is_on_device(const View& piece) {
  return piece.kind() >= MemoryKind::device && !piece.empty();
}

/// The driver checks views of this kind or a later one: all, unless the process is known to have no
/// device.
extern constinit std::atomic<MemoryKind> least_checked_kind;

/// Asks the driver whether the memory has the view's kind, as far as that matters for access.
/// Device memory then has all that the program's blocking copies wrote.
Error check_kind(ConstView piece);

/// True if the view is valid, and known to be host memory without asking the driver.
template <class View>
bool is_plain(const View& piece) {
  return is_valid(piece) && piece.kind() < least_checked_kind.load(std::memory_order_relaxed);
}

template <class View>
Error check_piece(const View& piece) {
  if (piece.empty() || is_plain(piece)) [[likely]]
    return kNoError;
  return is_valid(piece) ? check_kind(piece) : Error::invalid_piece;
}

template <class View>
bool is_for_the_cpu(const View& piece) {
  return !is_on_device(piece) && check_piece(piece) == kNoError;
}

/// Throws what `check_piece` finds, with the reason. `name` is that of the argument.
void require_usable(ConstView memory, const char* name);

struct Measure {
  std::uint64_t size = 0;
  Error error = kNoError;
  /// At least one piece must be copied by the driver.
  bool on_device = false;
};

template <class View>
[[gnu::noinline]] Measure measure_list(std::span<const View> pieces) {
  if (pieces.size() > limits::max_pieces) return {.error = Error::too_many_pieces};
  std::optional<cuda::KnownAllocations> known;
  Measure all;
  for (const View& piece : pieces) {
    if (!known && pieces.size() > 1 && !is_plain(piece)) known.emplace();
    all.size += piece.size();
    if (all.size >= kImpossibleSize) return {.error = Error::invalid_piece};
    if (const Error error = check_piece(piece); error != kNoError) return {.error = error};
    all.on_device |= is_on_device(piece);
  }
  return all;
}

/// Checks a user's list and adds up its bytes.
template <class View>
Measure measure(std::span<const View> pieces) {
  if (pieces.size() == 1 && is_plain(pieces.front())) [[likely]]
    return {.size = pieces.front().size()};
  return measure_list(pieces);
}

/// Whether a list is many small pieces of device memory. One kernel moves those faster, to or from
/// one block, than a link moves each.
template <class View>
bool is_scattered(std::span<const View> pieces, std::uint64_t size) {
  constexpr std::size_t least_pieces = 8;
  constexpr std::uint64_t most_mean = std::uint64_t{256} << 10U;
  return pieces.size() >= least_pieces && size <= most_mean * pieces.size() &&
         std::ranges::all_of(pieces,
                             [](const View& piece) { return piece.kind() == MemoryKind::device; });
}

[[gnu::noinline]] inline std::uint64_t size_of_unusual(std::span<const ConstView> pieces) {
  const Measure all = measure(pieces);
  return all.error != kNoError || all.on_device ? kImpossibleSize : all.size;
}

/// `kImpossibleSize` unless the list is valid and the CPU copies all of it.
inline std::uint64_t size_for_the_cpu(std::span<const ConstView> pieces) {
  if (pieces.size() == 1 && pieces.front().data() != nullptr &&
      pieces.front().kind() < least_checked_kind.load(std::memory_order_relaxed)) [[likely]]
    return pieces.front().size();
  return size_of_unusual(pieces);
}

inline bool overlap(ConstView one, ConstView other) {
  const auto first = reinterpret_cast<std::uintptr_t>(one.data());
  const auto second = reinterpret_cast<std::uintptr_t>(other.data());
  return !one.empty() && !other.empty() && first < second + other.size() &&
         second < first + one.size();
}

}  // namespace halyard
