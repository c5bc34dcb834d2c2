#pragma once

#include <boost/container/small_vector.hpp>
#include <halyard/collective/parts.hpp>
#include <halyard/core/detail/block.hpp>
#include <halyard/memory/buffer.hpp>
#include <memory>
#include <vector>

#include "memory/measure.hpp"
#include "mpi/arguments.hpp"
#include "mpi/datatypes/datatype.hpp"
#include "mpi/messages/type_walker.hpp"
#include "mpi/world.hpp"

namespace halyard::mpi {

/// A view of memory. Its kind is detected only from `world.least_detected` bytes on.
inline MutableView view_at(MPI_Aint address, MPI_Count size) {
  auto* start = reinterpret_cast<void*>(address);
  const bool must_ask = size >= world.least_detected;
  return {start, static_cast<std::size_t>(size), must_ask ? detect_kind(start) : MemoryKind::host};
}

/// A buffer as MPI describes one.
struct Data {
  /// Throws if an argument is invalid.
  static Data of(const void* buffer, MPI_Count count, MPI_Datatype handle) {
    // Other MPI libraries accept a null datatype with a count of zero.
    const Datatype& type =
        *datatypes[count == 0 && handle == MPI_DATATYPE_NULL ? MPI_BYTE : handle];
    if (!type.is_committed) fail(MPI_ERR_TYPE, "the datatype has not been committed");
    const MPI_Count size = times(checked_count(count), type.size);
    if (buffer == MPI_IN_PLACE && size != 0)
      fail(MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed here");
    if (buffer == nullptr && size != 0 && type.true_bounds.low == 0)
      fail(MPI_ERR_BUFFER, "the buffer is null, but has ", size, " bytes");
    return {reinterpret_cast<MPI_Aint>(buffer), count, &type};
  }

  [[nodiscard]] MPI_Count size() const { return count * type->size; }
  [[nodiscard]] MPI_Aint start() const { return address + type->true_bounds.low; }
  [[nodiscard]] bool is_contiguous() const { return type->is_contiguous(count); }

  // Both stop where the view or the data ends.
  void pack(MutableView to) const;
  void unpack(ConstView from) const;

  MPI_Aint address = 0;
  MPI_Count count = 0;
  const Datatype* type = nullptr;
};

/// `streamed` lets much data with gaps be packed or unpacked while it moves, with no whole copy.
/// The view is then a `Packer`'s, which only a tagged message takes, and only as a whole.
enum class Gaps : bool { copied, streamed };

/// Data as Halyard takes it: the program's own bytes where they are contiguous, else a packed copy.
class Packed {
 public:
  Packed() = default;

  /// Throws if an argument is invalid.
  Packed(const void* buffer, MPI_Count count, MPI_Datatype handle, Gaps gaps = Gaps::copied) {
    const auto address = reinterpret_cast<MPI_Aint>(buffer);
    const std::shared_ptr<Datatype>* type = datatypes.find(handle);
    if (type != nullptr && (*type)->plain_size != 0 && std::in_range<std::uint32_t>(count) &&
        address > reinterpret_cast<MPI_Aint>(MPI_IN_PLACE)) [[likely]] {
      view_ = view_at(address, count * (*type)->plain_size);
    } else {
      *this = of_any(buffer, count, handle, gaps);
    }
  }

  /// One part for each rank.
  static Packed of_parts(const std::vector<Data>& parts);

  /// Switches to a copy. Call before the MPI function returns, as the datatype may then be freed.
  void use_copy() { *this = with_copy(view_, rest_.release()); }

  [[nodiscard]] MutableView view() const { return view_; }
  /// Covers all the memory that an operation on `view` reads or writes.
  [[nodiscard]] ConstView reach() const {
    return rest_ != nullptr && rest_->stream != nullptr ? rest_->stream->reach : ConstView{view_};
  }
  [[nodiscard]] bool has_copy() const { return rest_ != nullptr && !rest_->types.empty(); }
  /// The ranks' parts, in bytes of the view. Null unless this came from `of_parts`.
  [[nodiscard]] const Parts* parts() const {
    return rest_ == nullptr || rest_->places.list().empty() ? nullptr : &rest_->places;
  }

  /// Where the data lies in the program's memory. Empty if the view alone says that.
  [[nodiscard]] std::span<const Data> pieces() const {
    return rest_ == nullptr ? std::span<const Data>{}
                            : std::span<const Data>{rest_->pieces.data(), rest_->pieces.size()};
  }

  /// The part of `rank`. Without `parts`, the view is divided evenly.
  [[nodiscard]] MutableView part(int rank, int ranks) const {
    const auto index = static_cast<std::size_t>(rank);
    if (parts() != nullptr)
      return view_.subview(parts()->list()[index].offset, parts()->list()[index].count);
    const std::size_t size = view_.size() / static_cast<std::size_t>(ranks);
    return view_.subview(index * size, size);
  }

  /// Packs the program's memory into the copy, if there is one.
  void load() const {
    if (has_copy()) [[unlikely]]
      rest_->load();
  }

  /// Unpacks the first `size` bytes of the copy, if there is one, into the program's memory.
  void store(std::size_t size = SIZE_MAX) const {
    if (has_copy()) [[unlikely]]
      rest_->store(size);
  }

 private:
  struct Stream : detail::Cached {
    Stream(const Data& data, ConstView its_reach)
        : type{data.type->shared_from_this()},
          walker{*type, data.address, data.count},
          reach{its_reach} {}

    SharedType type;
    TypeWalker walker;
    ConstView reach;
  };

  // Rarely needed state. Out-of-line code gets only this, so a `Packed` can stay in registers.
  struct Rest : detail::Cached {
    explicit Rest(const Data& data) : pieces{data} {}
    Rest(std::span<const Data> parts, Parts its_places)
        : pieces(parts.begin(), parts.end()), places{std::move(its_places)} {}

    void load();
    void store(std::size_t size) const;

    boost::container::small_vector<Data, 1> pieces;
    Parts places;
    boost::container::small_vector<SharedType, 1> types;
    detail::Block copy;
    std::unique_ptr<Stream> stream;
  };

  struct DeleteRest {
    [[gnu::noinline]] void operator()(Rest* rest) const { delete rest; }
  };

  static Packed of_any(const void* buffer, MPI_Count count, MPI_Datatype handle, Gaps gaps);
  /// Takes ownership of `rest`, which may be null.
  static Packed with_copy(MutableView view, Rest* rest);

  MutableView view_;
  std::unique_ptr<Rest, DeleteRest> rest_;
};

inline bool overlaps(const Packed& one, const Packed& other) {
  return overlap(one.reach(), other.reach());
}

}  // namespace halyard::mpi
