#pragma once

#include <concepts>
#include <cstddef>
#include <halyard/core/detail/block.hpp>
#include <halyard/memory/view.hpp>
#include <memory>
#include <ranges>
#include <span>
#include <utility>

namespace halyard {

/// The pieces of one message, written `buffer`, `{key, value}`, `{}` or given as a range of
/// pieces. The list is copied; the memory that it points to is not.
template <class View>
class BasicPieces {
 public:
  BasicPieces() noexcept : count_{0} {}

  template <std::convertible_to<View> Piece>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): a list is not a piece
  BasicPieces(Piece&& piece) : only_{std::forward<Piece>(piece)} {}

  // Variadic because GCC 12 rejects a std::initializer_list inside co_await.
  template <std::convertible_to<View>... Pieces>
    requires(sizeof...(Pieces) > 1)
  BasicPieces(Pieces&&... pieces) {
    View* next = make_room(sizeof...(Pieces));
    (std::construct_at(next++, std::forward<Pieces>(pieces)), ...);
  }

  template <std::ranges::sized_range Range>
    requires(!std::convertible_to<Range, View> &&
             std::convertible_to<std::ranges::range_reference_t<Range>, View>)
  BasicPieces(Range&& pieces) {
    View* next = make_room(std::ranges::size(pieces));
    for (auto&& piece : pieces) std::construct_at(next++, piece);
  }

  BasicPieces(const BasicPieces& other) : BasicPieces{other.views()} {}

  // Field by field: a wider copy of what was just written would stall the processor.
  BasicPieces(BasicPieces&& other) noexcept
      : only_{other.only_.data(), other.only_.size(), other.only_.kind()}, count_{other.count_} {
    if (count_ > 1) other.count_ = 0;
  }

  BasicPieces& operator=(BasicPieces other) noexcept {
    std::swap(only_, other.only_);
    std::swap(count_, other.count_);
    return *this;
  }

  ~BasicPieces() {
    if (count_ > 1) [[unlikely]]
      detail::free_block(many(), count_ * sizeof(View));
  }

  [[nodiscard]] std::span<const View> views() const {
    return {count_ > 1 ? many() : &only_, count_};
  }

 private:
  View* make_room(std::size_t count) {
    if (count > 1) only_ = View{detail::allocate_block(count * sizeof(View)), 0};
    count_ = count;
    return count > 1 ? many() : &only_;
  }

  [[nodiscard]] View* many() const {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the block is ours
    return static_cast<View*>(const_cast<void*>(static_cast<const void*>(only_.data())));
  }

  View only_;  // With several pieces, it points to the allocated array of their views.
  std::size_t count_ = 1;
};

using ConstPieces = BasicPieces<ConstView>;
using MutablePieces = BasicPieces<MutableView>;

}  // namespace halyard
