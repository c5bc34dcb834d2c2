#pragma once

#include <concepts>
#include <cstddef>
#include <halyard/core/error.hpp>
#include <initializer_list>
#include <ranges>
#include <span>
#include <vector>

namespace halyard {

namespace detail {
template <class T>
concept IntegerRange =
    std::ranges::forward_range<T> && std::integral<std::ranges::range_value_t<T>>;
}

/// Each rank's part of a buffer, in elements. A range of counts converts to it.
class Parts {
  using Braces = std::initializer_list<std::size_t>;

 public:
  struct Part {
    std::size_t offset = 0;
    std::size_t count = 0;
  };

  Parts() = default;

  /// Parts that follow each other from the buffer's start.
  template <detail::IntegerRange Counts>
  Parts(const Counts& counts) {
    std::size_t offset = 0;
    for (const auto count : counts) {
      parts_.push_back({.offset = offset, .count = static_cast<std::size_t>(count)});
      offset += parts_.back().count;
    }
  }

  template <std::integral Count>
  Parts(std::initializer_list<Count> counts) : Parts(std::span{counts.begin(), counts.end()}) {}

  /// Throws `bad_argument` unless there are as many offsets as counts.
  template <detail::IntegerRange Counts = Braces, detail::IntegerRange Offsets = Braces>
  Parts(const Counts& counts, const Offsets& offsets) : Parts(counts) {
    if (std::ranges::distance(offsets) != std::ranges::ssize(parts_)) {
      throw system_error{Error::bad_argument, "Parts needs an offset for each count"};
    }
    auto part = parts_.begin();
    for (const auto offset : offsets) part++->offset = static_cast<std::size_t>(offset);
  }

  [[nodiscard]] std::span<const Part> list() const { return parts_; }

 private:
  std::vector<Part> parts_;
};

/// In a `permute`, the input of rank `source` goes to the output of rank `target`.
struct Route {
  int source = 0;
  int target = 0;
};

/// The routes of a `permute`. Any range of `Route` converts to it.
class Routes {
 public:
  Routes() = default;
  Routes(std::initializer_list<Route> routes) : routes_{routes} {}
  template <std::ranges::input_range Range>
    requires std::same_as<std::ranges::range_value_t<Range>, Route>
  Routes(const Range& routes) : routes_(std::ranges::begin(routes), std::ranges::end(routes)) {}

  [[nodiscard]] std::span<const Route> list() const { return routes_; }

 private:
  std::vector<Route> routes_;
};

}  // namespace halyard
