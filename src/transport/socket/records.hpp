#pragma once

#include <sys/uio.h>

#include <array>
#include <cstdint>
#include <halyard/core/detail/block.hpp>
#include <span>

#include "protocol/frame.hpp"
#include "protocol/link.hpp"

// A socket link's stream is a run of records: a length, and then a frame or bytes of the lifeline.

namespace halyard::sockets {

inline constexpr std::size_t kLengthSize = 4;
/// Set in the length of a record of the lifeline.
inline constexpr std::uint32_t kLifelineRecord = 1U << 31U;
inline constexpr std::size_t kLargestLifelineRecord = 8;

/// Memory for one read or write. A worker's links share it, so that an idle link needs none.
struct Scratch {
  std::array<std::byte, std::size_t{64} << 10U> bytes;
  std::array<iovec, 128> parts;
};

/// Cuts a stream into records, with no I/O. A long chunk is read straight into its place.
class RecordReader {
 public:
  class Owner {
   public:
    virtual void on_lifeline_record(Bytes bytes) = 0;

   protected:
    ~Owner() = default;
  };

  /// Frames with another token are dropped.
  RecordReader(Owner& owner, protocol::FrameSink& sink, std::uint64_t token)
      : owner_{owner}, sink_{sink}, token_{token} {}

  /// Returns where the next bytes of the stream go. `on_read` must follow at once if any come.
  std::span<iovec> prepare(Scratch& scratch);

  /// Delivers what `size` more bytes complete. False if the stream is malformed.
  bool on_read(const Scratch& scratch, std::size_t size);

  /// How many bytes the last `prepare` made room for.
  [[nodiscard]] std::size_t room() const { return room_; }

 private:
  static constexpr std::size_t kStartSize = kLengthSize + protocol::kChunkHeadSize;

  std::size_t add_places(Scratch& scratch);
  bool take(Bytes bytes);
  bool take_start(Bytes& bytes);
  void advance(const std::byte* bytes, std::size_t size);
  void deliver(std::uint32_t length, Bytes record);
  [[nodiscard]] bool has_our_token(Bytes frame) const;
  [[nodiscard]] protocol::ChunkRest chunk() const {
    return {Bytes{start_}.subspan(kLengthSize), done_, left_};
  }

  Owner& owner_;
  protocol::FrameSink& sink_;
  std::uint64_t token_;
  /// The first bytes of a record that did not come whole.
  std::array<std::byte, kStartSize> start_{};
  std::size_t start_size_ = 0;
  /// Holds such a record while the rest comes, unless that is a chunk's payload.
  detail::Block frame_;
  std::size_t done_ = 0;
  std::size_t left_ = 0;
  /// How much of `room_` is the record's own place, and not scratch memory.
  std::size_t in_place_ = 0;
  std::size_t room_ = 0;
};

}  // namespace halyard::sockets
