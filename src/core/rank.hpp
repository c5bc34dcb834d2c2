#pragma once

#include <halyard/core/error.hpp>

#include "core/text.hpp"

namespace halyard {

/// Stands for "no rank".
inline constexpr int kNobody = -1;

[[noreturn, gnu::cold, gnu::noinline]] inline void refuse_rank(int rank, int size,
                                                               const char* role) {
  throw system_error{Error::bad_argument,
                     concat(role, " is ", rank, ", but the ranks are 0 to ", size - 1)};
}

/// Throws `bad_argument` unless `rank` is from 0 to `size - 1`. `role` names it in the error.
inline void require_rank(int rank, int size, const char* role) {
  if (static_cast<unsigned>(rank) >= static_cast<unsigned>(size)) refuse_rank(rank, size, role);
}

}  // namespace halyard
