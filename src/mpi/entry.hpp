#pragma once

#include <halyard/core/export.hpp>
#include <type_traits>

#include "mpi/fault.hpp"
#include "mpi/signature.hpp"

// Generates MPI's C functions from their bodies. A body has the function's name without `MPI_`,
// serves its large-count form too, and throws its errors. It returns void if the C function returns
// an error code.
namespace halyard::mpi {

template <class... Arguments>
Culprit culprit_among([[maybe_unused]] Arguments... arguments) {
  Culprit culprit;
  [[maybe_unused]] const auto note = [&]<class Argument>([[maybe_unused]] Argument argument) {
    if constexpr (std::is_same_v<Argument, MPI_Win>) culprit.window = argument;
    if constexpr (std::is_same_v<Argument, MPI_File>) culprit.file = argument;
    if constexpr (std::is_same_v<Argument, MPI_Session>) culprit.session = argument;
    if constexpr (std::is_same_v<Argument, MPI_Comm>) {
      if (culprit.comm == nullptr) culprit.comm = argument;
    }
  };
  (note(arguments), ...);
  return culprit;
}

template <class Body>
struct Entry {
  template <class... Arguments>
  [[gnu::always_inline]] auto operator()(Arguments... arguments) const {
    if constexpr (!std::is_void_v<decltype(body(arguments...))>) {
      return body(arguments...);
    } else {
      std::exception_ptr* thrown = nullptr;
      try {
        body(arguments...);
        return int{MPI_SUCCESS};
      } catch (const std::exception&) {
        thrown = keep_current_exception();
      }
      // Outside the catch, because an error handler need not return.
      return raise(function, thrown, culprit_among(arguments...));
    }
  }

  const char* function;
  Body body;
};

template <class Body>
Entry(const char*, Body) -> Entry<Body>;

}  // namespace halyard::mpi

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names
/// Defines P`symbol`, and `symbol` as a weak alias that a profiling library may replace.
#define HALYARD_MPI_DEFINE(Result, symbol, types, ...)                             \
  extern "C" HALYARD_API Result P##symbol(HALYARD_MPI_PARAMETERS(Result, types)) { \
    return __VA_ARGS__;                                                            \
  }                                                                                \
  extern "C" HALYARD_API __attribute__((weak, alias("P" #symbol))) Result symbol types;

#define HALYARD_MPI_ENTER(Result, symbol, body, types)                              \
  HALYARD_MPI_DEFINE(Result, symbol, types,                                         \
                     halyard::mpi::Entry{#symbol, [](auto... arguments) {           \
                                           return halyard::mpi::body(arguments...); \
                                         }}(HALYARD_MPI_ARGUMENTS(types)))
#define HALYARD_MPI_ENTER_PLAIN(Result, name, types) \
  HALYARD_MPI_ENTER(Result, MPI_##name, name, types)
#define HALYARD_MPI_ENTER_LARGE(name, types) HALYARD_MPI_ENTER(int, MPI_##name##_c, name, types)
#define HALYARD_MPIX_ENTER(Result, name, types) HALYARD_MPI_ENTER(Result, MPIX_##name, name, types)

/// Exports one part of the table of functions.
#define HALYARD_MPI_EXPORT(part) part(HALYARD_MPI_ENTER_PLAIN, HALYARD_MPI_ENTER_LARGE)
/// Exports a part with each function flattened, so that the usual arguments stay in registers.
#define HALYARD_MPI_ENTER_HOT(Result, name, types)      \
  extern "C" [[gnu::flatten]] Result PMPI_##name types; \
  HALYARD_MPI_ENTER_PLAIN(Result, name, types)
#define HALYARD_MPI_EXPORT_HOT(part) part(HALYARD_MPI_ENTER_HOT, HALYARD_MPI_ENTER_LARGE)
// NOLINTEND(bugprone-macro-parentheses)
