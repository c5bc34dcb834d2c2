#include <algorithm>
#include <random>
#include <set>

#include "device/box.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

using halyard::Axis;
using halyard::Box;
using halyard::Section;

static_assert(!std::constructible_from<Section, std::vector<int>>);

std::set<std::size_t> elements_in(const std::vector<Axis>& axes) {
  std::set<std::size_t> elements{0};
  for (const Axis& axis : axes) {
    for (const std::size_t outer : std::exchange(elements, {})) {
      for (std::size_t i = 0; i < axis.count; ++i) {
        elements.insert((outer * axis.extent) + axis.first + (i * axis.step));
      }
    }
  }
  return elements;
}

TEST_CASE("Two boxes of an array share exactly the elements that both have") {
  std::vector<std::int32_t> array(std::size_t{4} * 6 * 5);
  std::mt19937 random{3};  // NOLINT(bugprone-random-generator-seed)
  const auto any_box = [&] {
    std::vector<Axis> axes{{4}, {6}, {5}};
    for (Axis& axis : axes) {
      const bool whole = random() % 3 == 0;
      axis.first = whole ? 0 : random() % axis.extent;
      axis.step = whole ? 1 : 1 + (random() % 3);
      const std::size_t fitting = 1 + ((axis.extent - axis.first - 1) / axis.step);
      axis.count = whole ? fitting : 1 + (random() % fitting);
    }
    return axes;
  };
  for (int round = 0; round < 3000; ++round) {
    const std::vector<Axis> first_axes = any_box();
    const std::vector<Axis> second_axes = any_box();
    const std::set<std::size_t> mine = elements_in(first_axes);
    const std::set<std::size_t> theirs = elements_in(second_axes);
    const auto shared = std::ranges::count_if(mine, [&](auto one) { return theirs.contains(one); });
    const Section first{array, first_axes};
    const Section second{array, second_axes};
    REQUIRE(Box{first}.size() == 4 * mine.size());
    REQUIRE(Box{first}.shared_with(Box{second}) == 4 * static_cast<std::size_t>(shared));
    REQUIRE(first.cover().data() == &array[*mine.begin()]);
    REQUIRE(first.cover().size() == 4 * (*mine.rbegin() - *mine.begin() + 1));
  }
}

TEST_CASE("A box that does not fit its array is refused") {
  std::vector<double> array(12);
  const auto refuses = [&](const std::vector<Axis>& axes) {
    return thrown_by([&] { return Section{array, axes}; }).code == halyard::Error::bad_argument;
  };
  CHECK(refuses({{3}, {2}}));
  CHECK(refuses({{3, 4}, {4}}));
  CHECK(refuses({{3, 1, 3}, {4}}));
  CHECK(refuses({{3}, {4, 1, 2, 3}}));
  CHECK(refuses({{3}, {4, 0, 1, 0}}));
  CHECK(refuses({{SIZE_MAX / 2}, {4}, {3}}));
  CHECK(Section{array, {{3, 3}, {4}}}.cover().empty());
  CHECK(Section{array, {{3}, {.extent = 4, .first = 1, .step = 2}}}.cover().size() == 88);
}

}  // namespace
}  // namespace test
