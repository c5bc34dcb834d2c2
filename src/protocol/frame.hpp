#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <halyard/core/limits.hpp>
#include <halyard/protocol/message_info.hpp>
#include <span>
#include <vector>

#include "memory/shared_arena.hpp"
#include "protocol/call_terms.hpp"
#include "protocol/wire.hpp"

// The frames of a connection. docs/wire-format.md has the tables.
namespace halyard::protocol {

enum class FrameKind : std::uint8_t {
  message = 1,
  chunk,
  batch,
  // Control frames, which carry one number.
  open,
  pull,
  reject,
  withdraw,
  no_reply,
  credit,
  credit_request,
  ack_request,
  ack,
  close,
  closing,
  taken,
  declined,
  // Frames with more fields.
  pull_into,
  single_copy,
  help,
  // Control frames again.
  helped,
  not_helped,
  recall,
  released,
  unseen,
  waiting,
  none_waiting,
  list_waiting,
  want,
  reclaim,
  relinquish,
  tentative_pull,
  received,
  rewind,
  rewound,
  /// A tagged announcement that takes credit for its payload, which follows with no pull.
  push,
  /// The listener's first frame on a link that may not reach the client.
  probe,
  /// The peer has closed its endpoint for put and get, and its earlier keys are void.
  keys_void,
  /// The call has not run and never will. The message id is a `Refusal`.
  refused,
  /// The callee runs no call beyond the number that it has had.
  draining,
  /// The caller has taken parts of a stream. The message id is their cost.
  stream_credit,
  /// The caller takes no more of a stream. Unlike `withdraw`, it lets the request's payload move
  /// on.
  stream_closed,
};

enum MessageFlags : std::uint8_t {
  kAnnounced = 1U << 0U,
  kCall = 1U << 1U,
  kReply = 1U << 2U,
  kPieceTable = 1U << 3U,
  kTagged = 1U << 4U,
  /// A call that the peer's Halyard answers by itself.
  kInternal = 1U << 5U,
  /// An announcement whose payload follows with no pull, as zero-copy chunks: an offer.
  kOffered = 1U << 6U,
  /// The message answers a `want`, and takes no credit.
  kWanted = 1U << 7U,
  /// The exact flags of a tagged message that is otherwise plain, or of a batch of such. The source
  /// takes the place of the header's size, so that an 8-byte payload fits the same cache line.
  /// It borrows the bit of `kOffered`, which only an announcement has.
  kPlainTagged = kTagged | kOffered,
};

/// Marks a zero-copy chunk, which is valid only once another chunk follows: its sender may have
/// given up and reused the memory before the link read it.
inline constexpr std::uint8_t kUnconfirmed = 1;
/// A chunk that belongs to an offer, a pull that accepts one, or a withdrawal that needs an answer.
inline constexpr std::uint8_t kOfOffer = 4;
/// The most chunks of offers that a sender has out on one connection.
inline constexpr std::size_t kMostOfferedChunks = 256;

/// In a pull: the receiver would have the kernel copy the payload. In a single copy: it has to.
inline constexpr std::uint8_t kByKernel = 1;
/// On a `pull_into`: the receiver cannot unmap device memory for now, and so cannot map an
/// allocation at the addresses of an earlier one.
inline constexpr std::uint8_t kKeepsMappings = 2;

/// A range of a payload whose destination is one piece of device memory that the link can write to.
struct Target {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

inline constexpr std::size_t kMostTargets = 4096;

/// Reads targets to the end of the frame. False unless they ascend and do not overlap.
bool read_targets(WireReader in, std::vector<Target>& targets);

inline constexpr std::size_t kSegmentHandleSize = 32;
void write_segment_handle(WireWriter& out, const SharedSegment::Handle& handle);
SharedSegment::Handle read_segment_handle(WireReader& in);

inline constexpr std::size_t kArenaKeySize = 24 + kSegmentHandleSize;
void write_arena_key(WireWriter& out, const ArenaKey& key);
ArenaKey read_arena_key(WireReader& in);

/// Bytes for the receiver to copy. The copy counts only if it gets the ticket.
struct SingleCopy {
  ArenaKey key;
  std::uint32_t ticket = 0;
  /// The key's offset is an address in the sender's process, and its arena only holds the ticket.
  bool by_kernel = false;
};

/// The mailbox of a tagged message, and its sender's number there. The message id is the tag.
struct Label {
  std::uint32_t mailbox = 0;
  std::uint32_t source = 0;

  /// No mailbox has the id zero.
  explicit operator bool() const { return mailbox != 0; }
  [[nodiscard]] bool is_short() const { return source <= UINT16_MAX; }
  bool operator==(const Label&) const = default;
};

/// Starts every frame. At 16 bytes, it shares one cache line of UCX's queue with a 12-byte payload.
struct Prefix {
  static constexpr std::size_t kSize = 16;

  std::uint64_t token = 0;
  FrameKind kind{};
  std::uint8_t flags = 0;
  std::uint16_t header_size = 0;
  MessageId id = 0;

  void write(WireWriter& out) const {
    out.put(token);
    out.put(std::uint64_t{static_cast<std::uint8_t>(kind)} | (std::uint64_t{flags} << 8U) |
            (std::uint64_t{header_size} << 16U) | (std::uint64_t{id} << 32U));
  }

  /// An eager message of one piece with no header, whose payload is all the rest of the frame.
  [[nodiscard]] bool is_plain_message() const {
    return kind == FrameKind::message && flags == 0 && header_size == 0;
  }

  [[nodiscard]] bool is_plain_tagged() const {
    return kind == FrameKind::message && flags == kPlainTagged;
  }

  /// Writes the head of a plain message or a batch. A label must be short; its mailbox comes last.
  void write_plain(WireWriter& out, Label label) const {
    if (!label) return write(out);
    Prefix{token, kind, kPlainTagged, static_cast<std::uint16_t>(label.source), id}.write(out);
    out.put(label.mailbox);
  }

  /// Reads the label of a frame whose flags are `kPlainTagged`.
  Label read_short_label(WireReader& in) const {
    return {.mailbox = in.take<std::uint32_t>(), .source = header_size};
  }

  static constexpr std::size_t plain_size(Label label) {
    return kSize + (label.mailbox != 0 ? 4 : 0);
  }

  static Prefix read(WireReader& in) {
    const auto token = in.take<std::uint64_t>();
    const auto word = in.take<std::uint64_t>();
    return {.token = token,
            .kind = static_cast<FrameKind>(word & 0xffU),
            .flags = static_cast<std::uint8_t>(word >> 8U),
            .header_size = static_cast<std::uint16_t>(word >> 16U),
            .id = static_cast<MessageId>(word >> 32U)};
  }
};

inline constexpr std::size_t kControlFrameSize = Prefix::kSize + 8;

/// With UCX's own 8 bytes, this aligns the payload to a cache line, which speeds up both copies.
inline constexpr std::size_t kChunkHeadSize = 56;
inline constexpr std::size_t kChunkPadding = kChunkHeadSize - Prefix::kSize - 16;

inline void write_chunk_head(WireWriter out, const Prefix& prefix, std::uint64_t serial,
                             std::uint64_t offset) {
  prefix.write(out);
  out.put(serial);
  out.put(offset);
  out.put_bytes(std::array<std::byte, kChunkPadding>{});
}

/// A batch frame is a run of plain messages, each its id, its size and its payload.
inline constexpr std::size_t kBatchRecordHeadSize = 8;

/// What a receiver spends on storing a message, beyond the message's own bytes.
inline constexpr std::uint64_t kStorageOverhead = 256;

/// The credit that an eager message or an announcement takes, from the size of its whole frame.
constexpr std::uint64_t credit_cost(std::uint64_t frame_size) {
  return frame_size + kStorageOverhead;
}

/// The credit that a plain message takes, whether it is sent alone or in a batch.
constexpr std::uint64_t plain_credit_cost(std::uint64_t payload_size, Label label = {}) {
  return credit_cost(Prefix::plain_size(label) + payload_size);
}

/// A lane is a queue of messages that wait for credit: one per id, and one for internal calls.
using LaneId = std::uint64_t;
inline constexpr LaneId kInternalLane = LaneId{1} << 32U;

/// A message frame to be written. Its head is all but the payload.
struct MessageOutline {
  MessageId id = 0;
  std::uint8_t flags = 0;
  std::uint64_t serial = 0;  // The sender's number for an announcement or a call.
  std::uint64_t call = 0;    // The serial that a reply answers.
  std::uint64_t terms = 0;   // Of a call or a reply; see call_terms.hpp.
  std::uint64_t size = 0;
  std::span<const ConstView> pieces{};
  ConstView header{};
  Label label{};
  FrameKind kind = FrameKind::message;

  [[nodiscard]] bool is_plain_tagged() const {
    return flags == kTagged && pieces.size() == 1 && header.empty() && label.is_short();
  }

  [[nodiscard]] std::size_t head_size() const {
    if (is_plain_tagged()) return Prefix::kSize + sizeof label.mailbox;
    return Prefix::kSize + ((flags & (kAnnounced | kCall)) != 0 ? 8 : 0) +
           ((flags & kReply) != 0 ? 8 : 0) + ((flags & (kCall | kReply)) != 0 ? 8 : 0) +
           ((flags & kAnnounced) != 0 ? 8 : 0) + ((flags & kTagged) != 0 ? 8 : 0) +
           (pieces.size() != 1 ? 4 + (8 * pieces.size()) : 0) + header.size();
  }

  void write_head(WireWriter& out, std::uint64_t token) const {
    if (is_plain_tagged())
      return Prefix{.token = token, .kind = FrameKind::message, .id = id}.write_plain(out, label);
    const bool has_table = pieces.size() != 1;
    Prefix{.token = token,
           .kind = kind,
           .flags = static_cast<std::uint8_t>(flags | (has_table ? kPieceTable : 0)),
           .header_size = static_cast<std::uint16_t>(header.size()),
           .id = id}
        .write(out);
    if ((flags & (kAnnounced | kCall)) != 0) out.put(serial);
    if ((flags & kReply) != 0) out.put(call);
    if ((flags & (kCall | kReply)) != 0) out.put(terms);
    if ((flags & kAnnounced) != 0) out.put(size);
    if ((flags & kTagged) != 0) {
      out.put(label.mailbox);
      out.put(label.source);
    }
    if (has_table) {
      out.put(static_cast<std::uint32_t>(pieces.size()));
      for (const ConstView& piece : pieces) out.put<std::uint64_t>(piece.size());
    }
    out.put_bytes(header);
  }
};

/// A message frame as it arrived. It points into the link's memory.
struct MessageFrame {
  MessageId id = 0;
  std::uint8_t flags = 0;
  std::uint32_t piece_count = 1;
  std::uint64_t serial = 0;
  std::uint64_t call = 0;
  std::uint64_t terms = 0;
  std::uint64_t size = 0;
  Label label{};
  Bytes table{};
  Bytes header{};
  Bytes payload{};

  /// Reads what follows the prefix. False if any length or count is wrong.
  bool read(const Prefix& prefix, WireReader in);

  [[nodiscard]] bool has(MessageFlags flag) const { return (flags & flag) != 0; }

  static void describe_plain(MessageInfo& info, EndpointId sender, MessageId plain_id,
                             std::size_t plain_size) {
    info.size_ = plain_size;
    info.sender_ = sender;
    info.id_ = plain_id;
    info.piece_count_ = 1;
    info.protocol_ = Protocol::eager;
  }

  /// Fills an empty `info`.
  void describe(MessageInfo& info, EndpointId sender) const {
    describe_plain(info, sender, id, size);
    info.piece_count_ = piece_count;
    if (has(kAnnounced)) info.protocol_ = Protocol::rendezvous;
    if (!table.empty() || !header.empty()) copy_table_and_header(info);
  }

 private:
  bool read_numbers(WireReader& in);
  [[nodiscard]] bool table_adds_up() const;
  void copy_table_and_header(MessageInfo& info) const;
};

}  // namespace halyard::protocol
