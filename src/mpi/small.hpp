#pragma once

#include <mpi.h>

#include <array>
#include <cstdint>
#include <halyard/memory/buffer.hpp>
#include <utility>

#include "mpi/arithmetic.hpp"
#include "mpi/world.hpp"

// Recognises the arguments that can take a short cut. All else, and all that is wrong, is left to
// the general way.
namespace halyard::mpi {

/// By handle, the predefined types that have no gaps. The others have null.
extern constinit std::array<const Arithmetic*, 256> plain_types;

inline std::size_t index_of_type(MPI_Datatype type) {
  return reinterpret_cast<std::uintptr_t>(type) -
         reinterpret_cast<std::uintptr_t>(MPI_DATATYPE_NULL);
}

/// A few elements of a plain type.
class Small {
 public:
  Small(MPI_Count count, MPI_Datatype type) {
    const std::size_t index = index_of_type(type);
    if (index >= plain_types.size() || count < 0 || std::cmp_greater(count, kMostBytes)) return;
    type_ = plain_types[index];
    if (type_ != nullptr) bytes_ = static_cast<std::size_t>(count) * type_->element.size;
  }

  /// Whether that is what they are, and the buffer is the host's.
  [[nodiscard]] bool lies_at(const void* buffer) const {
    if (bytes_ == 0 || bytes_ > kMostBytes) return bytes_ == 0;
    return buffer != nullptr && buffer != MPI_IN_PLACE &&
           (!world.has_devices || cpu_can_access(detect_kind(buffer)));
  }

  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  /// Once `lies_at` holds.
  [[nodiscard]] const Arithmetic& type() const { return *type_; }

 private:
  static constexpr std::uint32_t kMostBytes = 8 << 10;

  const Arithmetic* type_ = nullptr;
  std::size_t bytes_ = SIZE_MAX;
};

}  // namespace halyard::mpi
