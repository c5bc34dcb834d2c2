#pragma once

#include <halyard/collective/detail/requests.hpp>

#include "collective/call.hpp"
#include "collective/signature.hpp"

namespace halyard::collective {

/// Checks a request, and fills a `call` that has only its rank and size. The call points into the
/// request. Throws `bad_argument`, or what `require_usable` does.
Signature read_arguments(const detail::CollectiveRequest& request, Call& call);

/// Throws `bad_argument` unless `rank` is one of `size`. `role` is its name in the error.
void require_rank(int rank, int size, const char* role);

}  // namespace halyard::collective
