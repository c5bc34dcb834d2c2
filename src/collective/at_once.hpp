#pragma once

#include <halyard/collective/communicator.hpp>

// Short cuts for small amounts of host memory, with no request and mostly no operation. They are
// exported for the MPI library alone. Any thread may call these.
namespace halyard::collective {

/// Sends it now, or does nothing and returns false. `blocks` tells the worker that the program
/// would have waited.
template <bool blocks>
HALYARD_API bool try_send_at_once(detail::Object& target, ConstView data, int rank, int tag);

/// A blocking collective whose arguments have been checked.
struct SmallCollective {
  const void* input = nullptr;
  void* output = nullptr;
  /// Of one rank's part.
  std::size_t bytes = 0;
  int root = 0;
  Operator op{};
  ElementType type{};
};

/// Leaves an error only in `completion`.
template <detail::Collective what>
HALYARD_API void run_small(detail::Object& target, const SmallCollective& small,
                           detail::Completion& completion);

}  // namespace halyard::collective
