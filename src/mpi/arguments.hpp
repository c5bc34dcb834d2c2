#pragma once

#include <span>
#include <string_view>
#include <utility>

#include "mpi/fault.hpp"

namespace halyard::mpi {

template <class T>
T& at(T* pointer) {
  if (pointer == nullptr) fail(MPI_ERR_ARG, "a pointer that is needed is null");
  return *pointer;
}

inline MPI_Count checked_count(MPI_Count count, const char* name = "the count",
                               int error_class = MPI_ERR_COUNT) {
  if (count < 0) fail(error_class, name, " is ", count);
  return count;
}

template <class T>
std::span<T> array_of(T* first, MPI_Count count, int error_class = MPI_ERR_ARG) {
  if (checked_count(count, "the length of an array", error_class) == 0) return {};
  return {&at(first), static_cast<std::size_t>(count)};
}

/// Writes MPI_UNDEFINED if the value does not fit.
template <class Number>
void put_count(Number* place, MPI_Count value) {
  at(place) = std::in_range<Number>(value) ? static_cast<Number>(value) : Number{MPI_UNDEFINED};
}

inline void put_flag(int* place, bool value) { at(place) = value ? 1 : 0; }

/// The standard declares such an output as `void*`, though it is a `void**`.
inline void put_address(void* place, void* address) { at(static_cast<void**>(place)) = address; }

/// `room` counts the terminating zero. Returns the length.
inline int put_text(char* place, std::string_view text, std::size_t room) {
  const std::size_t length = text.copy(&at(place), room - 1);
  place[length] = '\0';
  return static_cast<int>(length);
}

inline MPI_Count times(MPI_Count one, MPI_Count other) {
  MPI_Count result = 0;
  if (__builtin_mul_overflow(one, other, &result))
    fail(MPI_ERR_COUNT, one, " times ", other, " is too large");
  return result;
}

inline MPI_Count plus(MPI_Count one, MPI_Count other) {
  MPI_Count result = 0;
  if (__builtin_add_overflow(one, other, &result))
    fail(MPI_ERR_COUNT, one, " plus ", other, " is too large");
  return result;
}

/// An array of counts or displacements, from a function or from its large-count form.
class Numbers {
 public:
  Numbers(const int* narrow) : narrow_{narrow} {}
  Numbers(const MPI_Count* wide) : wide_{wide} {}

  MPI_Count operator[](MPI_Count index) const {
    return narrow_ != nullptr ? narrow_[index] : (&at(wide_))[index];
  }

 private:
  const int* narrow_ = nullptr;
  const MPI_Count* wide_ = nullptr;
};

}  // namespace halyard::mpi
