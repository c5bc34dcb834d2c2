#include "protocol/frame.hpp"

#include <algorithm>

#include "memory/measure.hpp"

namespace halyard::protocol {

bool read_targets(WireReader in, std::vector<Target>& targets) {
  for (std::uint64_t end = 0; !in.rest().empty();
       end = targets.back().offset + targets.back().size) {
    const Target target{.offset = in.take<std::uint64_t>(), .size = in.take<std::uint64_t>()};
    if (!in.ok() || targets.size() == kMostTargets || target.offset < end ||
        target.offset >= kImpossibleSize || target.size >= kImpossibleSize) {
      return false;
    }
    targets.push_back(target);
  }
  return true;
}

void write_segment_handle(WireWriter& out, const SharedSegment::Handle& handle) {
  out.put(handle.version);
  out.put(static_cast<std::uint32_t>(handle.process));
  out.put(static_cast<std::uint32_t>(handle.descriptor));
  out.put(handle.inode);
  out.put(handle.size);
}

SharedSegment::Handle read_segment_handle(WireReader& in) {
  return {.version = in.take<std::uint64_t>(),
          .process = static_cast<std::int32_t>(in.take<std::uint32_t>()),
          .descriptor = static_cast<std::int32_t>(in.take<std::uint32_t>()),
          .inode = in.take<std::uint64_t>(),
          .size = in.take<std::uint64_t>()};
}

void write_arena_key(WireWriter& out, const ArenaKey& key) {
  out.put(key.size);
  out.put(key.offset);
  out.put(key.generation);
  write_segment_handle(out, key.arena);
}

ArenaKey read_arena_key(WireReader& in) {
  ArenaKey key;
  key.size = in.take<std::uint64_t>();
  key.offset = in.take<std::uint64_t>();
  key.generation = in.take<std::uint64_t>();
  key.arena = read_segment_handle(in);
  return key;
}

bool MessageFrame::read(const Prefix& prefix, WireReader in) {
  id = prefix.id;
  const bool has_short_label = prefix.flags == kPlainTagged;
  flags = has_short_label ? std::uint8_t{kTagged} : prefix.flags;
  const unsigned roles = flags & (unsigned{kCall} | kReply | kTagged);
  if ((has(kOffered) && !has(kAnnounced)) || (roles & (roles - 1)) != 0) return false;
  if (has(kInternal) && !has(kCall)) return false;
  if (!read_numbers(in)) return false;
  if (has_short_label) {
    label = prefix.read_short_label(in);
  } else if (has(kTagged)) {
    label = {.mailbox = in.take<std::uint32_t>(), .source = in.take<std::uint32_t>()};
  }
  if (has(kTagged) && !label) return false;
  if (has(kPieceTable)) {
    piece_count = in.take<std::uint32_t>();
    if (piece_count == 1 || piece_count > limits::max_pieces) return false;
    table = in.take_bytes(std::size_t{piece_count} * 8);
  }
  header = in.take_bytes(has_short_label ? 0 : prefix.header_size);
  payload = in.rest();
  if (!has(kAnnounced)) size = payload.size();

  const bool size_is_right =
      has(kAnnounced) ? payload.empty() && size < kImpossibleSize : size <= limits::max_eager_size;
  return in.ok() && size_is_right && (size != 0 || !has(kOffered)) &&
         header.size() <= limits::max_header_size && (!has(kPieceTable) || table_adds_up());
}

bool MessageFrame::read_numbers(WireReader& in) {
  if (has(kAnnounced) || has(kCall)) serial = in.take<std::uint64_t>();
  if (has(kReply)) call = in.take<std::uint64_t>();
  if (has(kCall) || has(kReply)) terms = in.take<std::uint64_t>();
  if (has(kAnnounced)) size = in.take<std::uint64_t>();
  return !has(kReply) || terms <= kReplyPart;
}

bool MessageFrame::table_adds_up() const {
  std::uint64_t left = size;
  for (WireReader in{table}; !in.rest().empty();) {
    const auto piece_size = in.take<std::uint64_t>();
    if (piece_size > left) return false;
    left -= piece_size;
  }
  return left == 0;
}

void MessageFrame::copy_table_and_header(MessageInfo& info) const {
  info.extra_ = detail::Block{table.size() + header.size()};
  std::byte* next = info.extra_.data();
  // In shared memory the peer can change the table after `read` has checked it.
  std::uint64_t left = size;
  for (WireReader in{table}; !in.rest().empty();) {
    const auto claimed = in.take<std::uint64_t>();
    const std::uint64_t piece_size = in.rest().empty() ? left : std::min(claimed, left);
    left -= piece_size;
    next = copy_bytes(next, &piece_size, sizeof piece_size);
  }
  copy_bytes(next, header.data(), header.size());
}

}  // namespace halyard::protocol
