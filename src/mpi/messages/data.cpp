#include "mpi/messages/data.hpp"

#include <array>

#include "device/copy_pieces.hpp"

namespace halyard::mpi {
namespace {

enum class Direction : bool { packing, unpacking };

/// Smaller data leaves in one frame, and so gains nothing from being streamed.
constexpr MPI_Count kLargestUnstreamed = 16 << 10;

/// The data must not be empty.
ConstView reach_of(const Data& data) {
  const Bounds all = repeat(data.type->true_bounds, data.count, data.type->extent());
  return {reinterpret_cast<void*>(data.address + all.low), static_cast<std::size_t>(all.extent())};
}

bool is_one_array(const TypeMap& type) {
  return type.is_one_run || (type.blocks.size() == 1 && is_one_array(*type.blocks.front().type));
}

// The members of a structure may lie in memory of several kinds, so only an array's ends tell.
bool is_known_as_host_memory(const Data& data) {
  if (!world.has_devices) return true;
  if (!is_one_array(*data.type)) return false;
  const ConstView reach = reach_of(data);
  const auto start = reinterpret_cast<MPI_Aint>(reach.data());
  return !is_on_device(view_at(start, 1)) &&
         !is_on_device(view_at(start + static_cast<MPI_Aint>(reach.size()) - 1, 1));
}

template <Direction direction>
void move_runs_of_any_kinds(const Data& data, MutableView packed) {
  std::vector<MutableView> runs;
  MutableView span = packed;
  const auto copy_runs = [&] {
    const MutableView done = span.subview(0, span.size() - packed.size());
    detect_kinds(runs);
    if constexpr (direction == Direction::packing) {
      copy_pieces({&done, 1}, std::vector<ConstView>(runs.begin(), runs.end()));
    } else {
      copy_pieces(runs, std::array{ConstView{done}});
    }
    runs.clear();
    span = packed;
  };
  auto visit = [&](MPI_Aint address, MPI_Count size) {
    if (runs.size() == limits::max_pieces) copy_runs();
    const std::size_t part = std::min(packed.size(), static_cast<std::size_t>(size));
    runs.emplace_back(reinterpret_cast<void*>(address), part);
    packed = packed.subview(part);
    return !packed.empty();
  };
  data.type->for_each_run(data.address, data.count, visit);
  copy_runs();
}

template <Direction direction>
void move_runs(const Data& data, MutableView packed) {
  packed = packed.subview(0, static_cast<std::size_t>(data.size()));
  if (packed.empty()) return;
  if (is_on_device(packed) || !is_known_as_host_memory(data))
    return move_runs_of_any_kinds<direction>(data, packed);
  TypeWalker walker{*data.type, data.address, data.count};
  direction == Direction::packing ? walker.pack(0, packed.as_span())
                                  : walker.unpack(0, packed.as_span());
}

}  // namespace

void Data::pack(MutableView to) const { move_runs<Direction::packing>(*this, to); }

void Data::unpack(ConstView from) const {
  move_runs<Direction::unpacking>(*this,
                                  {const_cast<void*>(from.data()), from.size(), from.kind()});
}

[[gnu::noinline]] Packed Packed::of_any(const void* buffer, MPI_Count count, MPI_Datatype handle,
                                        Gaps gaps) {
  const Data data = Data::of(buffer, count, handle);
  Packed packed;
  if (data.is_contiguous()) {
    packed.view_ = view_at(data.start(), data.size());
    return packed;
  }
  if (gaps == Gaps::copied || data.size() <= kLargestUnstreamed || !is_known_as_host_memory(data))
    return with_copy({}, new Rest{data});
  packed.rest_.reset(new Rest{data});
  const ConstView reach = reach_of(data);
  packed.rest_->stream = std::make_unique<Stream>(data, reach);
  packed.view_ = packed.rest_->stream->walker.view(static_cast<std::size_t>(data.size()));
  return packed;
}

[[gnu::noinline]] Packed Packed::of_parts(const std::vector<Data>& parts) {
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
  packed.rest_.reset(new Rest{parts, {sizes, offsets}});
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
          : new Rest{Data::of(view.data(), static_cast<MPI_Count>(view.size()), MPI_BYTE)});
  rest = packed.rest_.get();
  if (!packed.has_copy()) {
    const bool has_parts = packed.parts() != nullptr;
    std::vector<MPI_Count> sizes;
    MPI_Count total = 0;
    for (const Data& piece : rest->pieces) {
      rest->types.push_back(piece.type->shared_from_this());
      total = plus(total, piece.size());
      if (has_parts) sizes.push_back(piece.size());
    }
    if (has_parts) rest->places = sizes;
    rest->stream = nullptr;
    rest->copy = detail::Block{static_cast<std::size_t>(total)};
  }
  packed.view_ = {rest->copy.data(), rest->copy.size()};
  return packed;
}

[[gnu::noinline]] void Packed::Rest::load() {
  MutableView left{copy.data(), copy.size()};
  for (const Data& piece : pieces) {
    piece.pack(left);
    left = left.subview(static_cast<std::size_t>(piece.size()));
  }
}

[[gnu::noinline]] void Packed::Rest::store(std::size_t size) const {
  ConstView left = ConstView{copy.data(), copy.size()}.subview(0, size);
  for (const Data& piece : pieces) {
    piece.unpack(left);
    left = left.subview(static_cast<std::size_t>(piece.size()));
  }
}

}  // namespace halyard::mpi
