#include "mpi/data.hpp"

#include <cstring>

namespace halyard::mpi {
namespace {

enum class Direction : bool { packing, unpacking };

template <Direction direction>
void move_runs(const Data& data, MutableView packed) {
  const auto move_all = [&](auto move) {
    auto visit = [&](MPI_Aint address, MPI_Count size) {
      const MutableView part = packed.subview(0, static_cast<std::size_t>(size));
      move(part, address);
      packed = packed.subview(part.size());
      return !packed.empty();
    };
    if (!packed.empty()) data.type->for_each_run(data.address, data.count, visit);
  };
  constexpr bool packs = direction == Direction::packing;
  // The members of a structure may lie in memory of several kinds.
  if (world.has_devices) {
    return move_all([](MutableView part, MPI_Aint address) {
      const MutableView run = view_at(address, static_cast<MPI_Count>(part.size()));
      copy(packs ? part : run, packs ? run : part);
    });
  }
  move_all([](MutableView part, MPI_Aint address) {
    auto* run = reinterpret_cast<void*>(address);
    std::memcpy(packs ? part.data() : run, packs ? run : part.data(), part.size());
  });
}

}  // namespace

void Data::pack(MutableView to) const { move_runs<Direction::packing>(*this, to); }

void Data::unpack(ConstView from) const {
  move_runs<Direction::unpacking>(*this,
                                  {const_cast<void*>(from.data()), from.size(), from.kind()});
}

Packed::Packed(std::vector<Data> parts) : rest_{new Rest{std::move(parts)}} {
  if (!std::ranges::all_of(rest_->parts, &Data::is_contiguous)) {
    use_copy();
    return;
  }
  std::optional<Bounds> all;
  for (const Data& part : rest_->parts) {
    if (part.size() == 0) continue;
    const Bounds own{part.start(), plus(part.start(), part.size())};
    all = all ? Bounds{std::min(all->low, own.low), std::max(all->high, own.high)} : own;
  }
  const Bounds span = all.value_or(Bounds{});
  view_ = view_at(span.low, span.extent());
  std::vector<MPI_Count> sizes;
  std::vector<MPI_Aint> offsets;
  MPI_Aint end = 0;
  for (const Data& part : rest_->parts) {
    offsets.push_back(part.size() == 0 ? end : part.start() - span.low);
    end = offsets.back() + sizes.emplace_back(part.size());
  }
  rest_->places = {sizes, offsets};
}

std::span<const Data> Packed::pieces() const {
  return whole_.type != nullptr ? std::span{&whole_, 1} : std::span<const Data>{rest_->parts};
}

[[gnu::noinline]] void Packed::use_copy() {
  if (has_copy()) return;
  if (rest_ == nullptr) rest_.reset(new Rest);
  std::vector<MPI_Count> sizes;
  MPI_Count total = 0;
  for (const Data& piece : pieces()) {
    rest_->types.push_back(piece.type->shared_from_this());
    total = plus(total, sizes.emplace_back(piece.size()));
  }
  if (!rest_->parts.empty()) rest_->places = sizes;
  rest_->copy = {MemoryKind::host, static_cast<std::size_t>(total)};
  view_ = rest_->copy;
}

Parts Packed::parts_in(std::size_t element_size) const {
  if (element_size == 1 || rest_ == nullptr) return parts();
  std::vector<std::size_t> counts;
  for (const Parts::Part& place : rest_->places.list())
    counts.push_back(place.count / element_size);
  return counts;
}

MutableView Packed::part(int rank, int ranks) const {
  const auto index = static_cast<std::size_t>(rank);
  if (rest_ == nullptr || rest_->parts.empty()) {
    const std::size_t size = view_.size() / static_cast<std::size_t>(ranks);
    return view_.subview(index * size, size);
  }
  const Parts::Part& place = rest_->places.list()[index];
  return view_.subview(place.offset, place.count);
}

[[gnu::noinline]] void Packed::load_copy() const {
  MutableView rest = view_;
  for (const Data& piece : pieces()) {
    piece.pack(rest);
    rest = rest.subview(static_cast<std::size_t>(piece.size()));
  }
}

[[gnu::noinline]] void Packed::store_copy(std::size_t size) const {
  ConstView rest = view_.subview(0, size);
  for (const Data& piece : pieces()) {
    piece.unpack(rest);
    rest = rest.subview(static_cast<std::size_t>(piece.size()));
  }
}

}  // namespace halyard::mpi
