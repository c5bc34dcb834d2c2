#pragma once

#include <cstring>
#include <utility>

#include "collective/executor.hpp"
#include "collective/on_device/device_buffers.hpp"
#include "collective/on_node/lanes.hpp"
#include "collective/on_node/ring.hpp"

namespace halyard::collective {

/// What a rank copies from its input to its output, and so need not publish.
struct OwnPart {
  static OwnPart of(const Call& call, const Lanes& lanes) {
    if (call.reduces() || !lanes.is_source(call.rank)) return {};
    const ByteRange part = lanes.going_to(call, call.rank);
    std::byte* const to = call.output + Lanes::coming_from(call, call.rank).offset;
    const std::byte* const from = call.input + part.offset;
    return {to, from, to == from ? 0 : part.size};
  }

  std::byte* to = nullptr;
  const std::byte* from = nullptr;
  std::size_t size = 0;
};

/// One step of a call among the ranks of a ring. It moves one piece of every part: the part's owner
/// publishes it, and its readers copy or reduce it straight into their output. `kIsWhole` tells the
/// compiler that this is the only step of a small call in host memory.
template <bool kIsWhole>
struct RingStep {
  /// In the first step of an uneven call, each lane starts with the size of its whole part.
  static constexpr std::size_t kSizeField = 16;

  [[nodiscard]] std::size_t size() const { return lanes.count * lane_size; }

  /// Writes this rank's pieces where `Ring::open` said.
  void fill(std::byte* payload) const {
    const auto fill_lane = [&](ByteRange part) {
      std::byte* lane = std::exchange(payload, payload + lane_size);
      if (!kIsWhole && has_sizes)
        std::memcpy(std::exchange(lane, lane + kSizeField), &part.size, sizeof part.size);
      const ByteRange piece = piece_of(part);
      if (!kIsWhole && call.device != nullptr)
        return call.device->copy(lane, call.input + piece.offset, piece.size);
      ring.copy_in.copy(lane, call.input + piece.offset, piece.size);
    };
    if (!lanes.personal) return fill_lane({0, call.bytes});
    for (int rank = 0; rank < call.size; ++rank) {
      if (rank != call.rank) fill_lane(lanes.going_to(call, rank));
    }
  }

  /// `done` once the ranks from `next` to `end` have published this step. Otherwise `next` is the
  /// rank that has not, or that has made another call.
  Advance hear(int& next, int end, const CollectiveHeader& header) const {
    for (; next < end; next += stride()) {
      if (next == call.rank) continue;
      const Ring::Cell* cell = ring.cell_of(next);
      if (cell == nullptr) return Advance::waiting;
      if (cell->header != header) [[unlikely]]
        return Advance::mismatch;
    }
    return Advance::done;
  }

  [[nodiscard]] std::uint64_t size_of_part_from(int rank) const {
    std::uint64_t sent = 0;
    std::memcpy(&sent, lane_from(rank) - kSizeField, sizeof sent);
    return sent;
  }

  /// Reads the step into the output, except the `OwnPart`. All sources must have published it.
  /// `scratch(size)` gives memory for a partial result.
  template <class Scratch>
  void consume(Scratch scratch) const {
    if (call.reduces()) {
      reduce_pieces(scratch);
    } else if (call.pattern != Pattern::barrier) {
      copy_pieces();
    }
    ring.finish();
  }

  void deliver(std::byte* to, const std::byte* from, std::size_t bytes, Origin origin) const {
    if (!kIsWhole && call.device != nullptr) return call.device->copy(to, from, bytes);
    kIsWhole ? ring.copy_out.copy(to, from, bytes)
             : copy_for(call, to, from, bytes, origin, ring.copy_out);
  }

  Ring& ring;
  const Call& call;
  const Lanes& lanes;
  std::size_t lane_size = 0;
  /// Where the pieces lie within their parts.
  std::uint64_t start = 0;
  std::size_t piece_size = 0;
  bool has_sizes = false;

 private:
  [[nodiscard]] int stride() const { return kIsWhole ? 1 : lanes.stride; }
  [[nodiscard]] ByteRange piece_of(ByteRange part) const {
    if constexpr (kIsWhole) return part;
    const std::size_t done = std::min<std::uint64_t>(part.size, start);
    return {part.offset + done, std::min(piece_size, part.size - done)};
  }

  [[nodiscard]] const std::byte* lane_from(int rank) const {
    return ring.payload_of(rank) + (lanes.index(rank, call.rank) * lane_size) +
           (!kIsWhole && has_sizes ? kSizeField : 0);
  }

  void copy_pieces() const {
    for (int rank = lanes.first_source; rank < lanes.end_of_sources; ++rank) {
      if (rank == call.rank) continue;
      const ByteRange piece = piece_of(Lanes::coming_from(call, rank));
      deliver(call.output + piece.offset, lane_from(rank), piece.size, Origin::another_rank);
    }
    if (call.pattern == Pattern::permute && call.source == kNobody) {
      const ByteRange piece = piece_of({0, call.bytes});
      kIsWhole ? void(std::fill_n(call.output, piece.size, std::byte{}))
               : zero(call, call.output + piece.offset, piece.size);
    }
  }

  // Reduces in rank order, so that every rank gets the same bits.
  template <class Scratch>
  void reduce_pieces(Scratch scratch) const {
    const ByteRange piece = piece_of({0, call.bytes});
    if (lanes.end_of_sources == 0 || piece.size == 0) return;
    std::byte* const result = call.output + piece.offset;
    const std::byte* const own = call.input + piece_of(lanes.going_to(call, call.rank)).offset;
    const auto operand = [&](int rank) { return rank == call.rank ? own : lane_from(rank); };

    // In place, the result must not be written before this rank's operand has been read.
    const int first = kIsWhole ? 0 : lanes.first_source;
    const bool spares_own =
        own == result && call.rank > first + 1 && call.rank < lanes.end_of_sources;
    std::byte* const partial = spares_own ? scratch(piece.size) : result;
    const std::byte* so_far = operand(first);
    for (int rank = first + stride(); rank < lanes.end_of_sources; rank += stride()) {
      std::byte* to = rank < call.rank ? partial : result;
      if constexpr (kIsWhole) {
        call.reducer(to, so_far, operand(rank), piece.size);
      } else {
        reduce(call, to, so_far, operand(rank), piece.size);
      }
      so_far = to;
    }
    if (so_far != result) deliver(result, so_far, piece.size, Origin::another_rank);
  }
};

}  // namespace halyard::collective
