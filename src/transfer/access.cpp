#include "transfer/access.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "core/text.hpp"
#include "protocol/frame.hpp"

namespace halyard::transfer {
namespace {

using protocol::WireReader;
using protocol::WireWriter;

constexpr std::size_t kAccessHeadSize = 10;
constexpr std::size_t kAnswerHeadSize = 9;
constexpr std::size_t kDescriptionSize = 19 + protocol::kSegmentHandleSize;
constexpr std::size_t kGrantTermsSize = 24 + protocol::kSegmentHandleSize;
static_assert(kAccessHeadSize + (16 * kMostExtents) <= limits::max_header_size);

// An answer's errors, indexed by their numbers on the wire. Any other error is sent as the last.
constexpr std::array kRefusals{Error{},
                               Error::no_such_region,
                               Error::out_of_bounds,
                               Error::read_only,
                               Error::wrong_memory_kind,
                               Error::bad_argument,
                               Error::out_of_memory,
                               Error::device_failure,
                               Error::protocol_violation};

constexpr std::uint32_t kHandleMagic = 0x47'52'59'48;  // "HYRG"
constexpr std::uint32_t kHandleVersion = 1;

void write_terms(WireWriter& out, const std::optional<GrantTerms>& terms) {
  out.put<std::uint8_t>(terms ? 1 : 0);
  if (!terms) return;
  out.put(terms->most_per_access);
  out.put(terms->region_size);
  out.put(terms->table_size);
  protocol::write_segment_handle(out, terms->gate);
}

bool read_terms(WireReader& in, std::optional<GrantTerms>& terms) {
  if (const auto is_grant = in.take<std::uint8_t>(); is_grant != 1) return is_grant == 0;
  terms = {.most_per_access = in.take<std::uint64_t>(),
           .region_size = in.take<std::uint64_t>(),
           .table_size = in.take<std::uint64_t>(),
           .gate = protocol::read_segment_handle(in)};
  return terms->most_per_access != 0 && terms->region_size < ConstView::impossible_size &&
         terms->table_size < ConstView::impossible_size;
}

std::size_t size_of_key(const Answer& answer) {
  if (!answer.issued) return 1 + answer.no_key.size();
  return 1 + 28 + answer.issued->key.packed.size() + answer.issued->worker_address.size();
}

void write_key(WireWriter& out, const Answer& answer) {
  out.put<std::uint8_t>(answer.issued ? 1 : 0);
  if (!answer.issued) return out.put_bytes(answer.no_key);
  const auto& [key, worker, worker_address] = *answer.issued;
  out.put(key.epoch);
  out.put(key.address);
  out.put(worker);
  out.put(static_cast<std::uint32_t>(key.packed.size()));
  out.put_bytes(key.packed);
  out.put_bytes(worker_address);
}

bool read_key(WireReader& in, Answer& answer) {
  const auto text = [&](std::size_t size) {
    return std::string{ConstView{in.take_bytes(size)}.as_string()};
  };
  const auto has_key = in.take<std::uint8_t>();
  if (has_key == 0) {
    answer.no_key = printable(text(in.rest().size()));
    return true;
  }
  IssuedKey& issued = answer.issued.emplace(
      IssuedKey{.key = {.epoch = in.take<std::uint64_t>(), .address = in.take<std::uint64_t>()},
                .worker = in.take<std::uint64_t>()});
  issued.key.packed = text(in.take<std::uint32_t>());
  issued.worker_address = text(in.rest().size());
  return has_key == 1 && !issued.worker_address.empty();
}

}  // namespace

Error Atomic::check(std::uint64_t size, MemoryKind kind, std::uintptr_t address) const {
  if (!Extent{offset, sizeof operand}.lies_within(size)) return Error::out_of_bounds;
  if (kind >= MemoryKind::device) return Error::wrong_memory_kind;
  return (address + offset) % sizeof operand == 0 ? Error{} : Error::bad_argument;
}

std::uint64_t Atomic::apply(void* memory) const {
  const std::atomic_ref word{
      *reinterpret_cast<std::uint64_t*>(static_cast<std::byte*>(memory) + offset)};
  if (!expected) return word.fetch_add(operand);
  std::uint64_t found = *expected;
  word.compare_exchange_strong(found, operand);
  return found;
}

std::vector<std::byte> Access::encode() const {
  const bool is_atomic = what == What::add || what == What::compare_swap;
  std::vector<std::byte> header(kAccessHeadSize + name.size() + (16 * extents.size()) +
                                (is_atomic ? 16 : 0) + (atomic.expected ? 8 : 0));
  WireWriter out{header.data()};
  out.put(static_cast<std::uint8_t>(what));
  out.put(static_cast<std::uint8_t>((copies_only ? 1U : 0U) | (wants_key ? 2U : 0U)));
  out.put(region);
  out.put_bytes(name);
  for (const Extent& extent : extents) {
    out.put(extent.offset);
    out.put(extent.size);
  }
  if (is_atomic) {
    out.put(atomic.offset);
    out.put(atomic.operand);
  }
  if (atomic.expected) out.put(*atomic.expected);
  return header;
}

std::optional<Access> Access::decode(Bytes header) {
  WireReader in{header};
  const auto what = in.take<std::uint8_t>();
  const auto flags = in.take<std::uint8_t>();
  if (what == 0 || what > static_cast<std::uint8_t>(What::attach) || flags > 3) return std::nullopt;
  Access access{.what = static_cast<What>(what),
                .copies_only = (flags & 1U) != 0,
                .wants_key = (flags & 2U) != 0,
                .region = in.take<std::uint64_t>()};
  if (access.what == What::open_by_name || access.what == What::attach) {
    access.name = ConstView{in.take_bytes(in.rest().size())}.as_string();
  } else if (access.what == What::write || access.what == What::read) {
    while (in.ok() && !in.rest().empty()) {
      access.extents.push_back(
          {.offset = in.take<std::uint64_t>(), .size = in.take<std::uint64_t>()});
    }
  } else if (access.what != What::open) {
    access.atomic = {.offset = in.take<std::uint64_t>(), .operand = in.take<std::uint64_t>()};
    if (access.what == What::compare_swap) access.atomic.expected = in.take<std::uint64_t>();
  }
  if (!in.read_exactly()) return std::nullopt;
  return access;
}

std::vector<std::byte> Answer::encode() const {
  std::vector<std::byte> header(kAnswerHeadSize +
                                (region ? kDescriptionSize + size_of_key(*this) : 0) +
                                (region && region->grant ? kGrantTermsSize : 0));
  WireWriter out{header.data()};
  out.put(static_cast<std::uint8_t>(std::find(kRefusals.begin(), kRefusals.end() - 1, error) -
                                    kRefusals.begin()));
  out.put(value);
  if (!region) return header;
  out.put(region->id);
  out.put(region->size);
  out.put(static_cast<std::uint8_t>(region->kind));
  out.put<std::uint8_t>(region->read_only ? 1 : 0);
  protocol::write_segment_handle(out, region->segment);
  write_terms(out, region->grant);
  write_key(out, *this);
  return header;
}

std::optional<Answer> Answer::decode(Bytes header) {
  WireReader in{header};
  const auto refusal = in.take<std::uint8_t>();
  if (refusal >= kRefusals.size()) return std::nullopt;
  Answer answer{.error = kRefusals.at(refusal), .value = in.take<std::uint64_t>()};
  if (!in.rest().empty()) {
    Description& region =
        answer.region.emplace(Description{.id = in.take<std::uint64_t>(),
                                          .size = in.take<std::uint64_t>(),
                                          .kind = static_cast<MemoryKind>(in.take<std::uint8_t>()),
                                          .read_only = in.take<std::uint8_t>() != 0,
                                          .segment = protocol::read_segment_handle(in)});
    if (region.kind > MemoryKind::managed || region.size >= ConstView::impossible_size ||
        !read_terms(in, region.grant) || !read_key(in, answer))
      return std::nullopt;
  }
  if (!in.read_exactly()) return std::nullopt;
  return answer;
}

RegionHandle handle_for(std::uint64_t id) {
  RegionHandle handle;
  WireWriter out{handle.bytes.data()};
  out.put(kHandleMagic);
  out.put(kHandleVersion);
  out.put(id);
  return handle;
}

std::uint64_t id_in(const RegionHandle& handle) {
  WireReader in{handle.bytes};
  if (in.take<std::uint32_t>() != kHandleMagic) {
    throw system_error{Error::bad_argument, "these bytes are not a region's handle"};
  }
  if (const auto version = in.take<std::uint32_t>(); version != kHandleVersion) {
    throw system_error{Error::version_mismatch, concat("the region's handle has version ", version,
                                                       ", not ", kHandleVersion)};
  }
  return in.take<std::uint64_t>();
}

}  // namespace halyard::transfer
