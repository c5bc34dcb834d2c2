#include "device/copy_pieces.hpp"

#include <algorithm>
#include <vector>

#include "device/staging.hpp"
#include "memory/cuda/allocation.hpp"
#include "memory/measure.hpp"

namespace halyard {
namespace {

template <class View>
bool has_no_host_piece(std::span<const View> pieces) {
  return std::ranges::all_of(
      pieces, [](const View& piece) { return piece.empty() || is_on_device(piece); });
}

// Host pieces need no check: they have had one, or are Halyard's own.
template <class View>
Measure measure_devices(std::span<const View> pieces) {
  Measure all;
  for (const View& piece : pieces) {
    all.size += piece.size();
    if (!is_on_device(piece)) continue;
    all.on_device = true;
    if (const Error error = check_kind(piece); error != kNoError) throw system_error{error};
  }
  return all;
}

void copy_between_devices(PieceCursor<MutableView> to, std::span<const ConstView> from) {
  std::vector<Segment> segments;
  for (ConstView piece : from) {
    to.advance(piece.size(), [&](MutableView part) {
      segments.push_back({part.data(), piece.data(), part.size()});
      piece = piece.subview(part.size());
    });
  }
  cuda::OwnStream stream{cuda::allocation_at(segments.front().to).device};
  stream.copy(segments);
  stream.wait();
}

}  // namespace

void copy_pieces(std::span<const MutableView> to, std::span<const ConstView> from) {
  const cuda::KnownAllocations known;
  const Measure source = measure_devices(from);
  measure_devices(to);
  if (source.size == 0) return;
  PieceCursor cursor{to};
  if (has_no_host_piece(to) && has_no_host_piece(from)) return copy_between_devices(cursor, from);
  Upload upload{source.size};
  if (source.on_device) {
    Download download{{from.begin(), from.end()}};
    for (std::uint64_t left = source.size; left != 0;) {
      const Bytes bytes = download.take(left);
      upload.write(cursor, bytes);
      left -= bytes.size();
    }
  } else {
    for (const ConstView& piece : from) upload.write(cursor, piece.as_span());
  }
  upload.finish();
}

void detect_kinds(std::span<MutableView> pieces) {
  const cuda::KnownAllocations known;
  for (MutableView& piece : pieces)
    piece = {piece.data(), piece.size(), cuda::allocation_at(piece.data()).kind};
}

}  // namespace halyard
