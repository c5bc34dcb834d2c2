// Cuts a pulled payload into legs, each of which goes in the best way for its memory.

#include <algorithm>
#include <bit>
#include <halyard/memory/device.hpp>
#include <optional>
#include <utility>

#include "core/explained.hpp"
#include "device/copy_pieces.hpp"
#include "device/staging.hpp"
#include "memory/measure.hpp"
#include "transport/packed_payloads.hpp"
#include "transport/payloads.hpp"

namespace halyard::transport {
namespace {

using protocol::Link;
using protocol::Outbox;
using protocol::Target;

// A device takes longer to copy this much than a chunk's round trip does, and its pool keeps the
// relays of many connections.
constexpr std::uint64_t kLargestRelay = std::uint64_t{16} << 20U;

class StreamOfLegs final : public protocol::PayloadStream {
 public:
  enum class Way : std::uint8_t {
    copied,     // By the CPU, into chunks.
    staged,     // From a device through pinned memory, into chunks.
    zero_copy,  // By the link, from host memory.
    direct,     // By the link, into a device.
    relayed,    // The same, after a copy to device memory of our own.
    mapped,     // By the receiver, out of a shared arena.
    by_kernel,  // By the receiver, with a system call.
  };

  /// `tickets` is null unless the receiver would copy through the kernel.
  StreamOfLegs(const protocol::PayloadIo::Pulled& payload, std::shared_ptr<SharedArena> tickets,
               std::weak_ptr<Buffer>& last_relay, Outbox& outbox, Counters& counters);
  StreamOfLegs(const StreamOfLegs&) = delete;
  StreamOfLegs& operator=(const StreamOfLegs&) = delete;
  ~StreamOfLegs() override;

  [[nodiscard]] Next next() const override;
  std::size_t send_next(std::uint64_t serial) override;
  ZeroCopy take_next() override;
  [[nodiscard]] bool is_finished() const override {
    return next_leg_ == legs_.size() && !needs_confirming_;
  }
  [[nodiscard]] bool uses_zero_copy() const override { return uses_zero_copy_; }
  [[nodiscard]] bool awaits_single_copy() const override { return key_.has_value(); }
  ConstView part_of_single_copy(std::uint64_t offset, std::uint64_t size) override;
  std::size_t end_single_copy(bool taken) override;
  bool revoke() override {
    const bool is_last = key_ && next_leg_ + 1 == legs_.size() && legs_.back().size == key_->size;
    return !is_last || key_->arena->revoke_ticket(key_->ticket);
  }

 private:
  struct KeyOut {
    std::shared_ptr<SharedArena> arena;
    std::size_t size;
    std::uint32_t ticket;
  };

  struct Leg {
    Way way;
    std::uint64_t size;
  };

  void plan(ConstView piece, std::span<const Target>& targets, bool into_host);
  std::optional<Way> way_into_device(ConstView part, const Target& target);
  void find_relay(Device device);
  void plan_indirectly(ConstView part, bool into_host);
  void add(Way way, ConstView part);
  ConstView fill_relay(std::uint64_t most);
  bool offer_single_copy(std::uint64_t serial, std::size_t size);
  void advance(std::size_t size);

  Outbox& outbox_;
  const protocol::Link::Sizes& sizes_;
  Counters& counters_;
  std::shared_ptr<SharedArena> tickets_;
  std::weak_ptr<Buffer>& last_relay_;
  bool may_change_;
  bool allows_zero_copy_;
  std::uint64_t size_;
  bool is_scattered_;
  Link::Use use_;
  /// Device memory of our own, which the link gets in place of memory that it may not have, that
  /// cannot be exported, or that is in many small pieces.
  std::shared_ptr<Buffer> relay_;
  std::optional<bool> can_relay_;
  /// The target of the last leg that goes into a device.
  const Target* last_target_ = nullptr;
  /// Sent into a device, and not yet counted.
  std::uint64_t direct_bytes_ = 0;
  bool uses_zero_copy_ = false;
  std::vector<Leg> legs_;
  std::vector<ConstView> staged_pieces_;

  std::size_t next_leg_ = 0;
  std::uint64_t offset_ = 0;
  PieceCursor<ConstView> cursor_;
  bool needs_confirming_ = false;
  std::optional<Download> download_;
  ConstView downloaded_;  // What the frame in the link reads.
  std::optional<KeyOut> key_;
};

StreamOfLegs::StreamOfLegs(const protocol::PayloadIo::Pulled& payload,
                           std::shared_ptr<SharedArena> tickets, std::weak_ptr<Buffer>& last_relay,
                           Outbox& outbox, Counters& counters)
    : outbox_{outbox},
      sizes_{outbox.sizes()},
      counters_{counters},
      tickets_{std::move(tickets)},
      last_relay_{last_relay},
      may_change_{payload.may_change},
      allows_zero_copy_{payload.allows_zero_copy},
      size_{measure(payload.pieces).size},
      is_scattered_{is_scattered(payload.pieces, size_)},
      use_{payload.keeps_mappings ? Link::Use::first_source : Link::Use::source},
      cursor_{payload.pieces} {
  std::span<const Target> ahead;
  if (payload.targets != nullptr) ahead = *payload.targets;
  for (const ConstView& piece : payload.pieces) plan(piece, ahead, payload.targets == nullptr);
  offset_ = 0;
  needs_confirming_ = legs_.empty();  // Even an empty payload is one chunk.
}

StreamOfLegs::~StreamOfLegs() {
  if (!key_) return;
  key_->arena->revoke_keys();
  StreamOfLegs::end_single_copy(false);
}

// Adds the legs of one piece. Parts that lie within a target go directly, if the link can do it.
void StreamOfLegs::plan(ConstView piece, std::span<const Target>& targets, bool into_host) {
  const bool suits_zero_copy =
      is_on_device(piece) ? piece.kind() == MemoryKind::device : sizes_.least_zero_copy != SIZE_MAX;
  while (suits_zero_copy && !piece.empty() && !targets.empty() &&
         targets.front().offset < offset_ + piece.size()) {
    const Target& target = targets.front();
    const std::uint64_t end = target.offset + target.size;
    if (end <= offset_) {
      targets = targets.subspan(1);
      continue;
    }
    const bool inside = target.offset <= offset_;
    const ConstView part = piece.subview(0, (inside ? end : target.offset) - offset_);
    if (const std::optional<Way> way = inside ? way_into_device(part, target) : std::nullopt) {
      // Relayed parts gather in one leg, but a chunk must not span two targets: start a new leg.
      if (std::exchange(last_target_, &target) != &target && way == Way::relayed)
        legs_.push_back({Way::relayed, 0});
      add(*way, part);
    } else {
      plan_indirectly(part, into_host);
    }
    piece = piece.subview(part.size());
  }
  if (!piece.empty()) plan_indirectly(piece, into_host);
}

std::optional<StreamOfLegs::Way> StreamOfLegs::way_into_device(ConstView part,
                                                               const Target& target) {
  if (!is_scattered_ || part.size() == target.size) {
    if (part.size() < sizes_.least_direct) return std::nullopt;
    if (allows_zero_copy_ && (!is_on_device(part) || outbox_.link().can_reach(part, use_)))
      return Way::direct;
    if (!is_on_device(part)) return std::nullopt;
  }
  if (!can_relay_) {
    can_relay_ =
        !attempt([&] { find_relay(Device::of(part)); }) && outbox_.link().can_reach(*relay_, use_);
  }
  return *can_relay_ ? std::optional{Way::relayed} : std::nullopt;
}

// A link gets one relayed chunk at a time, so a connection's streams can share a relay.
void StreamOfLegs::find_relay(Device device) {
  const std::uint64_t size = std::bit_ceil(std::min(size_, kLargestRelay));
  std::shared_ptr<Buffer> relay = last_relay_.lock();
  if (relay == nullptr || relay->size() < size || Device::of(*relay).id() != device.id())
    relay = std::make_shared<Buffer>(MemoryKind::device, size, device);
  last_relay_ = relay_ = std::move(relay);
}

void StreamOfLegs::plan_indirectly(ConstView part, bool into_host) {
  if (is_on_device(part)) return add(Way::staged, part);
  if (part.kind() == MemoryKind::shared && part.size() >= sizes_.least_mapped &&
      SharedArena::place_of(part)) {
    return add(Way::mapped, part);
  }
  if (into_host && tickets_ != nullptr && part.size() >= sizes_.least_by_kernel)
    return add(Way::by_kernel, part);
  if (into_host && allows_zero_copy_ && part.size() >= sizes_.least_zero_copy)
    return add(Way::zero_copy, part);
  // A small host piece after a device piece is staged with it, so that they share chunks.
  const bool joins =
      !legs_.empty() && legs_.back().way == Way::staged && part.size() < sizes_.copied_chunk;
  add(joins ? Way::staged : Way::copied, part);
}

void StreamOfLegs::add(Way way, ConstView part) {
  const bool gathers = way == Way::copied || way == Way::staged || way == Way::relayed;
  if (!gathers || legs_.empty() || legs_.back().way != way) legs_.push_back({way, 0});
  legs_.back().size += part.size();
  offset_ += part.size();
  if (way == Way::staged) staged_pieces_.push_back(part);
  uses_zero_copy_ |= way == Way::zero_copy || way == Way::direct;
}

StreamOfLegs::Next StreamOfLegs::next() const {
  const Way way = next_leg_ == legs_.size() ? Way::copied : legs_[next_leg_].way;
  if (way == Way::relayed) return Next::relayed;
  return way == Way::zero_copy || way == Way::direct ? Next::zero_copy : Next::frame;
}

std::size_t StreamOfLegs::send_next(std::uint64_t serial) {
  needs_confirming_ = false;
  // Only the end of a chunk shows whether the link has staged it.
  if (const std::uint64_t size = std::exchange(direct_bytes_, 0))
    (outbox_.link().has_staged() ? counters_.bytes_staged : counters_.bytes_direct) += size;
  if (next_leg_ == legs_.size()) {
    outbox_.send_chunk(serial, offset_, {}, 0);
    return 0;
  }
  const auto [way, left] = legs_[next_leg_];
  if ((way == Way::mapped || way == Way::by_kernel) &&
      offer_single_copy(serial, std::min<std::uint64_t>(left, sizes_.most_mapped)))
    return 0;
  std::size_t size = std::min<std::uint64_t>(left, sizes_.copied_chunk);
  if (way == Way::staged) {
    downloaded_ =
        (download_ ? *download_ : download_.emplace(std::move(staged_pieces_))).take(size);
    size = downloaded_.size();
    outbox_.send_chunk(serial, offset_, PieceCursor<ConstView>{{&downloaded_, 1}}, size);
    counters_.bytes_staged += size;
  } else {
    outbox_.send_chunk(serial, offset_, cursor_, size);
  }
  advance(size);
  return size;
}

StreamOfLegs::ZeroCopy StreamOfLegs::take_next() {
  const auto [way, left] = legs_[next_leg_];
  const std::size_t size =
      std::min(left, way == Way::zero_copy ? sizes_.most_zero_copy : sizes_.most_direct);
  ZeroCopy chunk = way == Way::relayed ? ZeroCopy{fill_relay(size), relay_}
                                       : ZeroCopy{cursor_.peek().subview(0, size), nullptr};
  if (way != Way::zero_copy) direct_bytes_ += chunk.run.size();
  needs_confirming_ = true;
  advance(chunk.run.size());
  return chunk;
}

ConstView StreamOfLegs::fill_relay(std::uint64_t most) {
  const MutableView relayed = relay_->subview(0, most);
  std::vector<ConstView> parts;
  PieceCursor{cursor_}.advance(relayed.size(), [&](ConstView part) { parts.push_back(part); });
  copy_pieces({&relayed, 1}, parts);
  return relayed;
}

// False if the arena has no ticket left.
bool StreamOfLegs::offer_single_copy(std::uint64_t serial, std::size_t size) {
  const ConstView part = cursor_.peek().subview(0, size);
  const bool by_kernel = legs_[next_leg_].way == Way::by_kernel;
  std::optional<SharedArena::Place> place =
      by_kernel ? SharedArena::Place{tickets_, reinterpret_cast<std::uintptr_t>(part.data())}
                : SharedArena::place_of(part);
  if (!place) throw system_error{Error::invalid_piece, "a shared buffer was freed during its send"};
  const std::optional<std::uint32_t> ticket = place->arena->tickets().issue();
  if (!ticket) return false;
  outbox_.send_single_copy(
      serial, offset_,
      {place->arena->expose(place->offset, size, may_change_), *ticket, by_kernel});
  key_ = {std::move(place->arena), size, *ticket};
  return true;
}

ConstView StreamOfLegs::part_of_single_copy(std::uint64_t offset, std::uint64_t size) {
  if (!key_ || offset < offset_) return {};
  return cursor_.peek().subview(0, key_->size).subview(offset - offset_, size);
}

std::size_t StreamOfLegs::end_single_copy(bool taken) {
  if (!key_) return 0;
  const auto [arena, size, ticket] = std::move(*key_);
  key_.reset();
  if (!taken) std::ignore = arena->revoke_ticket(ticket);
  arena->tickets().take_back(ticket);
  if (!taken) {
    legs_[next_leg_].way = Way::copied;
    return 0;
  }
  if (legs_[next_leg_].way == Way::mapped) counters_.bytes_mapped += size;
  advance(size);
  return size;
}

void StreamOfLegs::advance(std::size_t size) {
  cursor_.skip(size);
  offset_ += size;
  legs_[next_leg_].size -= size;
  if (legs_[next_leg_].size == 0) ++next_leg_;
}

// One for all connections, so that it takes one descriptor. Null if it cannot be made.
std::shared_ptr<SharedArena> arena_for_tickets() {
  struct Known {
    std::mutex mutex;
    std::weak_ptr<SharedArena> arena;
  };
  auto& known = per_process<Known>();
  const std::scoped_lock lock{known.mutex};
  std::shared_ptr<SharedArena> arena = known.arena.lock();
  if (arena == nullptr)
    std::ignore = attempt([&] { known.arena = arena = std::make_shared<SharedArena>(0); });
  return arena;
}

}  // namespace

std::unique_ptr<protocol::PayloadStream> Payloads::open_stream(const Pulled& payload,
                                                               Outbox& outbox, Counters& counters) {
  if (Packer* const packer = Packer::first_of(payload.pieces))
    return std::make_unique<PackingStream>(*packer, payload.pieces.front().size(), outbox);
  if (payload.by_kernel && tickets_ == nullptr) tickets_ = arena_for_tickets();
  return std::make_unique<StreamOfLegs>(payload, payload.by_kernel ? tickets_ : nullptr,
                                        last_relay_, outbox, counters);
}

}  // namespace halyard::transport
