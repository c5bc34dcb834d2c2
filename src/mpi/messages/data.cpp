#include "mpi/messages/data.hpp"

#include <array>
#include <cstring>

#include "device/copy_pieces.hpp"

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
    std::vector<MutableView> runs;
    MutableView span = packed;
    const auto copy_runs = [&] {
      const MutableView done = span.subview(0, span.size() - packed.size());
      detect_kinds(runs);
      if constexpr (packs) {
        copy_pieces({&done, 1}, std::vector<ConstView>(runs.begin(), runs.end()));
      } else {
        copy_pieces(runs, std::array{ConstView{done}});
      }
      runs.clear();
      span = packed;
    };
    move_all([&](MutableView part, MPI_Aint address) {
      if (runs.size() == limits::max_pieces) copy_runs();
      runs.emplace_back(reinterpret_cast<void*>(address), part.size());
    });
    return copy_runs();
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

[[gnu::noinline]] Packed Packed::of_any(const void* buffer, MPI_Count count, MPI_Datatype handle) {
  const Data data = Data::of(buffer, count, handle);
  if (!data.is_contiguous()) return with_copy({}, new Rest{{data}});
  Packed packed;
  packed.view_ = view_at(data.start(), data.size());
  return packed;
}

[[gnu::noinline]] Packed Packed::of_parts(std::vector<Data> parts) {
  std::optional<Bounds> all;
  for (const Data& part : parts) {
    if (part.size() == 0) continue;
    const Bounds own{part.start(), plus(part.start(), part.size())};
    all = all ? around(*all, own) : own;
  }
  const Bounds span = all.value_or(Bounds{});
  std::vector<MPI_Count> sizes;
  std::vector<MPI_Aint> offsets;
  MPI_Aint end = 0;
  for (const Data& part : parts) {
    offsets.push_back(part.size() == 0 ? end : part.start() - span.low);
    end = offsets.back() + sizes.emplace_back(part.size());
  }
  const bool is_contiguous = std::ranges::all_of(parts, &Data::is_contiguous);
  Packed packed;
  packed.rest_.reset(new Rest{std::move(parts), {sizes, offsets}});
  if (is_contiguous) {
    packed.view_ = view_at(span.low, span.extent());
  } else {
    packed.use_copy();
  }
  return packed;
}

[[gnu::noinline]] Packed Packed::with_copy(MutableView view, Rest* rest) {
  Packed packed;
  packed.rest_.reset(
      rest != nullptr
          ? rest
          : new Rest{{Data::of(view.data(), static_cast<MPI_Count>(view.size()), MPI_BYTE)}});
  rest = packed.rest_.get();
  if (!packed.has_copy()) {
    std::vector<MPI_Count> sizes;
    MPI_Count total = 0;
    for (const Data& piece : rest->pieces) {
      rest->types.push_back(piece.type->shared_from_this());
      total = plus(total, sizes.emplace_back(piece.size()));
    }
    if (packed.parts() != nullptr) rest->places = sizes;
    rest->copy = {MemoryKind::host, static_cast<std::size_t>(total)};
  }
  packed.view_ = rest->copy;
  return packed;
}

[[gnu::noinline]] void Packed::Rest::load() {
  MutableView left = copy;
  for (const Data& piece : pieces) {
    piece.pack(left);
    left = left.subview(static_cast<std::size_t>(piece.size()));
  }
}

[[gnu::noinline]] void Packed::Rest::store(std::size_t size) const {
  ConstView left = ConstView{copy}.subview(0, size);
  for (const Data& piece : pieces) {
    piece.unpack(left);
    left = left.subview(static_cast<std::size_t>(piece.size()));
  }
}

}  // namespace halyard::mpi
