#pragma once

#include <algorithm>
#include <boost/preprocessor/punctuation/comma_if.hpp>
#include <cstdlib>
#include <halyard/core/export.hpp>
#include <tuple>
#include <utility>

#include "mpi/forwarding.hpp"
#include "mpi/mpich/values.hpp"
#include "mpi/signature.hpp"

// A role says how one argument of a call is converted. Its `pass<T>` gives what converts to our
// parameter's type T, and lives until the call has returned.
namespace halyard::mpi::mpich {

/// All arguments of the call, as numbers.
using Words = const std::intptr_t*;

/// What a pointer of theirs leads to, where our parameter is a `T*`.
template <class Values, class T>
using TheirsFor =
    std::conditional_t<std::is_const_v<T>, const typename Values::Theirs, typename Values::Theirs>;

/// Null for MPICH's MPI_STATUS_IGNORE too, which is 1.
template <class Values, class T>
TheirsFor<Values, T>* pointee_of(T* given) {
  const bool is_absent = reinterpret_cast<std::uintptr_t>(given) <= 1;
  return is_absent ? nullptr : reinterpret_cast<TheirsFor<Values, T>*>(given);
}

template <class Values, class Theirs>
[[gnu::always_inline]] inline void copy_back([[maybe_unused]] const typename Values::Ours& ours,
                                             [[maybe_unused]] Theirs& theirs) {
  if constexpr (std::is_same_v<Values, WrittenStatus>) {
    Values::store(ours, theirs);
  } else if constexpr (!std::is_const_v<Theirs>) {
    // Another thread may be reading a handle that the call leaves alone.
    if (const auto value = Values::out(ours); value != theirs) theirs = value;
  }
}

/// Our form of the value that a pointer of theirs leads to. It is copied back unless T is const.
template <class Values, class T>
class Converted {
 public:
  explicit Converted(T* given)
      : theirs_{pointee_of<Values>(given)},
        ours_(theirs_ == nullptr ? typename Values::Ours{} : Values::in(*theirs_)) {}
  Converted(const Converted&) = delete;
  Converted& operator=(const Converted&) = delete;
  [[gnu::always_inline]] ~Converted() {
    if (theirs_ != nullptr) copy_back<Values>(ours_, *theirs_);
  }

  operator T*() { return theirs_ == nullptr ? nullptr : &ours_; }

 private:
  TheirsFor<Values, T>* theirs_;
  typename Values::Ours ours_;
};

/// The same for an array.
template <class Values, class T>
class ConvertedArray {
  using Ours = typename Values::Ours;
  static constexpr std::size_t kRoom = 64;

 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the room is filled as far as it is used
  ConvertedArray(T* given, std::intptr_t count)
      : theirs_{pointee_of<Values>(given)},
        count_{theirs_ == nullptr || count < 0 ? 0 : static_cast<std::size_t>(count)},
        heap_{count_ > kRoom ? static_cast<Ours*>(allocate(count_, sizeof(Ours))) : nullptr} {
    Ours* const all = ours();
    for (std::size_t i = 0; i < count_; ++i) all[i] = Values::in(theirs_[i]);
  }
  ConvertedArray(const ConvertedArray&) = delete;
  ConvertedArray& operator=(const ConvertedArray&) = delete;
  ~ConvertedArray() {
    const Ours* const all = ours();
    for (std::size_t i = 0; i < count_; ++i) copy_back<Values>(all[i], theirs_[i]);
    if (heap_ != nullptr) std::free(static_cast<void*>(heap_));
  }

  operator T*() { return theirs_ == nullptr ? nullptr : ours(); }

 private:
  Ours* ours() { return heap_ != nullptr ? heap_ : room_.data(); }

  TheirsFor<Values, T>* theirs_;
  std::size_t count_;
  Ours* heap_;
  std::array<Ours, kRoom> room_;
};

/// One value of that kind, or a pointer to one.
template <class Values>
struct One {
  template <class T>
  static auto pass(Given<T> given, Words /*all*/) {
    if constexpr (std::is_same_v<T, typename Values::Ours>) {
      return Values::in(given);
    } else {
      return Converted<Values, std::remove_pointer_t<T>>{given};
    }
  }
};

template <class Pointee>
auto kind_behind() {
  if constexpr (IsHandle<Pointee>) {
    return Handle<Pointee>{};
  } else if constexpr (std::is_same_v<Pointee, MPI_Status>) {
    return WrittenStatus{};
  } else if constexpr (std::is_same_v<Pointee, const MPI_Status>) {
    return ReadStatus{};
  }
}

/// The kind that a pointer's type alone tells, or void.
template <class Pointer>
using KindBehind = decltype(kind_behind<std::remove_pointer_t<Pointer>>());

/// An array, whose length `length` finds from the arguments.
template <auto length, class Values = void>
struct Array {
  template <class T>
  static auto pass(T given, Words all) {
    using Each = std::conditional_t<std::is_void_v<Values>, KindBehind<T>, Values>;
    return ConvertedArray<Each, std::remove_pointer_t<T>>{given, length(all)};
  }
};

template <std::size_t index>
std::intptr_t argument(Words all) {
  return all[index];
}

/// What the type alone tells: a handle, a pointer to a handle or a status, or a buffer.
struct Usual {
  template <class T>
  static auto pass(Given<T> given, [[maybe_unused]] Words all) {
    if constexpr (IsHandle<T>) {
      return Handle<T>::in(given);
    } else if constexpr (std::is_same_v<T, void*> || std::is_same_v<T, const void*>) {
      return Address::in(given);
    } else if constexpr (std::is_pointer_v<T> && !std::is_void_v<KindBehind<T>>) {
      return One<KindBehind<T>>::template pass<T>(given, all);
    } else {
      return given;
    }
  }
};

/// A pointer that is no buffer, and may have any value.
struct Opaque {
  template <class T>
  static T pass(T given, Words /*all*/) {
    return given;
  }
};

/// A `void*` that is a `void**` for a buffer's address.
struct Detached {
  struct Slot {
    Converted<Address, void*> address;
    operator void*() { return static_cast<void*>(static_cast<void**>(address)); }
  };

  template <class T>
  static auto pass(T given, Words /*all*/) {
    return Slot{Converted<Address, void*>{static_cast<void**>(given)}};
  }
};

struct Weights {
  template <class T>
  static T pass(T given, Words /*all*/) {
    if (given == weight_marks.data()) return MPI_UNWEIGHTED;
    return given == &weight_marks[1] ? MPI_WEIGHTS_EMPTY : given;
  }
};

template <class T>
[[gnu::always_inline]] inline std::intptr_t as_word(T value) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<std::intptr_t>(value);
  } else {
    return static_cast<std::intptr_t>(value);
  }
}

/// The translation of a function whose first parameters have these roles, and the rest `Usual`.
template <class... Roles>
class With {
 public:
  template <class Result, class... Parameters>
  static Result call(Result (*function)(Parameters...), Given<Parameters>... arguments) {
    static_assert(sizeof...(Roles) <= sizeof...(Parameters));
    const Result result =
        pass_all(function, std::index_sequence_for<Parameters...>{}, arguments...);
    if constexpr (std::is_same_v<Result, int>) {
      return Code::out(result);
    } else {
      return result;
    }
  }

 private:
  template <std::size_t index>
  using Role = std::tuple_element_t<std::min(index, sizeof...(Roles)), std::tuple<Roles..., Usual>>;

  template <class Result, class... Parameters, std::size_t... index>
  [[gnu::always_inline]] static Result pass_all(Result (*function)(Parameters...),
                                                std::index_sequence<index...> /*indices*/,
                                                Given<Parameters>... arguments) {
    [[maybe_unused]] const std::intptr_t all[]{as_word(arguments)..., 0};
    return function(Role<index>::template pass<Parameters>(arguments, all)...);
  }
};

/// Between a handle and an integer, which for MPICH are the same.
struct Cast {
  template <class Result, class Parameter>
  static Given<Result> call(Result (* /*function*/)(Parameter), Given<Parameter> given) {
    if constexpr (std::is_same_v<Result, MPI_File>) {
      return reinterpret_cast<MPI_File>(as_word(given));
    } else {
      return static_cast<int>(as_word(given));
    }
  }
};

}  // namespace halyard::mpi::mpich

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names
#define HALYARD_MPICH_PARAMETER(z, index, Function) \
  halyard::mpi::mpich::Given<halyard::mpi::Parameter<Function, index>> argument##index
#define HALYARD_MPICH_PARAMETERS(Result, types) \
  BOOST_PP_ENUM(HALYARD_MPI_ARITY types, HALYARD_MPICH_PARAMETER, Result types)

/// Begins the definition of P`symbol`, with `symbol` as a weak alias. In C++ they have other names,
/// because mpi.h declares those with our types.
#define HALYARD_MPICH_DEFINE(Result, symbol, ...)                                  \
  extern "C" HALYARD_API Result mpich_P##symbol(__VA_ARGS__) __asm__("P" #symbol); \
  extern "C" HALYARD_API Result mpich_##symbol(__VA_ARGS__) __asm__(#symbol)       \
      __attribute__((weak, alias("P" #symbol)));                                   \
  extern "C" [[gnu::flatten]] Result mpich_P##symbol(__VA_ARGS__)

/// Exports `symbol` as that translation of libmpi_abi's function `target`.
#define HALYARD_MPICH_EXPORT(Result, symbol, target, Translation, types)        \
  HALYARD_MPICH_DEFINE(halyard::mpi::mpich::Given<Result>, symbol,              \
                       HALYARD_MPICH_PARAMETERS(Result, types)) {               \
    static constinit halyard::mpi::LazyFunction function{"P" #target};          \
    return Translation::call(function.as<decltype(target)>() BOOST_PP_COMMA_IF( \
        HALYARD_MPI_ARITY types) HALYARD_MPI_ARGUMENTS(types));                 \
  }
// NOLINTEND(bugprone-macro-parentheses)
