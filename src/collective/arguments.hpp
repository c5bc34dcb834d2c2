#pragma once

#include <halyard/collective/detail/requests.hpp>

#include "collective/call.hpp"
#include "collective/signature.hpp"

namespace halyard::collective {

/// Checks a request, and fills a `call` that has only its rank and size. The call points into the
/// request. Throws `bad_argument`, or what `require_usable` does.
Signature read_arguments(const detail::CollectiveRequest& request, Call& call);

/// Of a call that has no routes.
inline Signature signature_of(detail::Collective what, const Call& call) {
  Signature signature{.bytes = call.uneven ? 0 : call.bytes,
                      .root = static_cast<std::uint32_t>(call.root),
                      .what = what};
  if (!call.reduces()) return signature;
  const ElementType type = call.reducer.element_type();
  signature.element_size = type.size;
  signature.scalar = type.scalar;
  signature.located = type.located ? 1 : 0;
  signature.reduction = call.reducer.code();
  return signature;
}

[[noreturn]] void refuse_rank(int rank, int size, const char* role);

/// Throws `bad_argument` unless `rank` is one of `size`. `role` is its name in the error.
inline void require_rank(int rank, int size, const char* role) {
  if (rank < 0 || rank >= size) refuse_rank(rank, size, role);
}

}  // namespace halyard::collective
