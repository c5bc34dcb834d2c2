#pragma once

#include <concepts>
#include <cstddef>
#include <halyard/core/detail/block.hpp>
#include <halyard/memory/view.hpp>
#include <new>
#include <ranges>
#include <span>
#include <utility>

namespace halyard {

/// The pieces of one message, written `buffer`, `{key, value}`, `{}` or given as a range of
/// pieces. The list is copied; the memory that it points to is not.
template <class View>
class BasicPieces {
 public:
  // Not `= default`: `{}` would then zero the object before constructing it.
  BasicPieces() noexcept : count_{0} {}  // NOLINT(modernize-use-default-member-init)

  template <std::convertible_to<View> Piece>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): a list is not a piece
  BasicPieces(Piece&& piece) : only_{std::forward<Piece>(piece)}, count_{1} {}

  // Variadic because GCC 12 rejects a std::initializer_list inside co_await.
  template <std::convertible_to<View>... Pieces>
    requires(sizeof...(Pieces) > 1)
  BasicPieces(Pieces&&... pieces) : many_{sizeof...(Pieces) * sizeof(View)}, count_{0} {
    (append(std::forward<Pieces>(pieces)), ...);
  }

  template <std::ranges::sized_range Range>
    requires(!std::convertible_to<Range, View> &&
             std::convertible_to<std::ranges::range_reference_t<Range>, View>)
  BasicPieces(Range&& pieces) : many_{std::ranges::size(pieces) * sizeof(View)}, count_{0} {
    for (auto&& piece : pieces) append(piece);
  }

  [[nodiscard]] std::span<const View> views() const {
    const void* first = many_.data() == nullptr ? static_cast<const void*>(&only_) : many_.data();
    return {static_cast<const View*>(first), count_};
  }

 private:
  void append(View piece) { new (many_.data() + (count_++ * sizeof(View))) View{piece}; }

  View only_;
  detail::Block many_;
  std::size_t count_;
};

using ConstPieces = BasicPieces<ConstView>;
using MutablePieces = BasicPieces<MutableView>;

}  // namespace halyard
