#pragma once

#include <halyard/collective/detail/requests.hpp>

#include "collective/call.hpp"
#include "collective/signature.hpp"

namespace halyard::collective {

/// Checks a request, and fills a `call` that has only its rank and size. The call points into the
/// request. Throws `bad_argument`, or what `require_usable` does.
Signature read_arguments(const detail::CollectiveRequest& request, Call& call);

[[noreturn]] void refuse_rank(int rank, int size, const char* role);

/// Throws `bad_argument` unless `rank` is one of `size`. `role` is its name in the error.
inline void require_rank(int rank, int size, const char* role) {
  if (rank < 0 || rank >= size) refuse_rank(rank, size, role);
}

}  // namespace halyard::collective
