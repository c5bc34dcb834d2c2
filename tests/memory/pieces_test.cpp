#include <array>
#include <boost/asio/buffer.hpp>
#include <halyard/memory/pieces.hpp>
#include <list>
#include <string>
#include <vector>

#include "memory/measure.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

using namespace std::literals;
using halyard::ConstPieces;
using halyard::ConstView;
using halyard::MutablePieces;
using halyard::MutableView;

static_assert(std::convertible_to<MutableView, ConstView>);
static_assert(!std::convertible_to<ConstView, MutableView>);
static_assert(!std::convertible_to<const std::string&, MutablePieces>);
static_assert(!std::convertible_to<std::string, MutablePieces>);
static_assert(!std::convertible_to<decltype("literal"), ConstView>);
static_assert(!std::convertible_to<std::vector<int*>&, ConstPieces>);
static_assert(!std::convertible_to<std::list<int>&, ConstPieces>);

std::vector<std::size_t> sizes_of(const ConstPieces& pieces) {
  std::vector<std::size_t> sizes;
  for (const ConstView& piece : pieces.views()) sizes.push_back(piece.size());
  return sizes;
}

TEST_CASE("Ranges and buffers and objects each make one piece") {
  const std::vector<double> numbers(3);
  const std::array<std::array<int, 2>, 2> matrix{};
  const std::string text = "hello";
  const int value = 7;
  using Sizes = std::vector<std::size_t>;
  CHECK(sizes_of({}).empty());
  CHECK(sizes_of(numbers) == Sizes{24});
  CHECK(sizes_of(matrix) == Sizes{16});
  CHECK(sizes_of({text, "ab"sv, boost::asio::buffer(numbers), halyard::view_of(value),
                  ConstView{}}) == Sizes{5, 2, 24, 4, 0});
}

TEST_CASE("A range of pieces is a list and never a payload of pointers") {
  const auto count = GENERATE(as<std::size_t>{}, 0, 1, 2, 2000);
  const std::vector<std::size_t> expected(count, 3);
  CHECK(sizes_of(std::vector<std::string>(count, "abc")) == expected);
  CHECK(sizes_of(std::vector<std::string_view>(count, "abc")) == expected);
  CHECK(sizes_of(std::list<ConstView>(count, "abc"sv)) == expected);

  ConstPieces original = std::vector<ConstView>(count, "abc"sv);
  const ConstPieces copy = original;
  const ConstPieces moved = std::move(original);
  CHECK(sizes_of(copy) == expected);
  CHECK(sizes_of(moved) == expected);
}

TEST_CASE("Sizes are 64-bit and a negative or overflowing one is refused") {
  const char byte = 0;
  const auto measure = [](const ConstPieces& pieces) { return halyard::measure(pieces.views()); };
  const ConstView large{&byte, std::size_t{5} << 30U};
  const ConstView half{&byte, ConstView::impossible_size - 1};
  CHECK(measure({large, large}).size == std::uint64_t{10} << 30U);
  CHECK(measure(ConstView{&byte, static_cast<std::size_t>(-8)}).error ==
        halyard::Error::invalid_piece);
  CHECK(measure({half, half}).error == halyard::Error::invalid_piece);
}

}  // namespace
}  // namespace test
