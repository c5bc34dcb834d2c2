#pragma once

#include <halyard/collective/parts.hpp>
#include <halyard/memory/buffer.hpp>
#include <memory>
#include <vector>

#include "memory/measure.hpp"
#include "mpi/arguments.hpp"
#include "mpi/datatype.hpp"
#include "mpi/world.hpp"

namespace halyard::mpi {

/// Memory of whatever kind it is.
inline MutableView view_at(MPI_Aint address, MPI_Count size) {
  // For less, it makes no difference that memory is shared.
  constexpr MPI_Count least_mapped = 16 << 10;
  auto* start = reinterpret_cast<void*>(address);
  const bool must_ask = size >= least_mapped || (world.has_devices && size != 0);
  return {start, static_cast<std::size_t>(size), must_ask ? detect_kind(start) : MemoryKind::host};
}

/// A buffer as MPI describes one.
struct Data {
  /// Checks the arguments.
  static Data of(const void* buffer, MPI_Count count, MPI_Datatype handle) {
    // Other libraries do not look at the type of nothing.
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

/// Data as Halyard takes it: the program's own bytes where they are contiguous, else a packed copy.
class Packed {
 public:
  Packed() = default;

  explicit Packed(const Data& data) : whole_{data} {
    if (data.is_contiguous()) [[likely]] {
      view_ = view_at(data.start(), data.size());
    } else {
      use_copy();
    }
  }

  /// One part for each rank.
  explicit Packed(std::vector<Data> parts);

  /// Only before the call that gave the data returns, because its type may then be freed.
  void use_copy();

  [[nodiscard]] MutableView view() const { return view_; }
  [[nodiscard]] bool has_copy() const { return rest_ != nullptr && !rest_->types.empty(); }
  /// In bytes of the view. Empty unless it was made from parts.
  [[nodiscard]] Parts parts() const { return rest_ == nullptr ? Parts{} : rest_->places; }
  [[nodiscard]] Parts parts_in(std::size_t element_size) const;
  /// Without parts of its own, it is divided evenly.
  [[nodiscard]] MutableView part(int rank, int ranks) const;

  /// From the program's memory to the copy, if there is one.
  void load() const {
    if (has_copy()) [[unlikely]]
      load_copy();
  }
  /// The other way, of the first `size` bytes.
  void store(std::size_t size = SIZE_MAX) const {
    if (has_copy()) [[unlikely]]
      store_copy(size);
  }

 private:
  struct Rest {
    std::vector<Data> parts{};
    Parts places{};
    std::vector<SharedType> types{};
    Buffer copy{};
  };

  struct DeleteRest {
    [[gnu::noinline]] void operator()(Rest* rest) const { delete rest; }
  };

  [[nodiscard]] std::span<const Data> pieces() const;
  void load_copy() const;
  void store_copy(std::size_t size) const;

  Data whole_;
  MutableView view_;
  std::unique_ptr<Rest, DeleteRest> rest_;
};

inline bool overlaps(const Packed& one, const Packed& other) {
  return overlap(one.view(), other.view());
}

}  // namespace halyard::mpi
