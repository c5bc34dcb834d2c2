#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <halyard/collective/status.hpp>
#include <string>

#include "core/explained.hpp"

namespace halyard::collective {

/// A failure in a form that other ranks can read.
struct FailureRecord {
  FailureRecord() = default;

  explicit FailureRecord(const Failure& failure)
      : value{failure.error.value()},
        is_halyards{failure.error.category() == error_category() ? 1 : 0},
        rank{failure.rank} {
    failure.error.message().copy(text.data(), text.size());
  }

  [[nodiscard]] Failure failure() const {
    const error_code code{value,
                          is_halyards != 0 ? error_category() : boost::system::system_category()};
    if (!code) return {};
    return {explained(code, {text.begin(), std::ranges::find(text, '\0')}), rank};
  }

  std::int32_t value = 0;
  std::int32_t is_halyards = 0;
  std::int32_t rank = -1;
  std::array<char, 1004> text{};
};

}  // namespace halyard::collective
