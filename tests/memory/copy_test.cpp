#include "memory/copy.hpp"

#include <algorithm>
#include <vector>

#include "support/catch.hpp"
#include "support/pattern.hpp"

namespace test {
namespace {

// The two ranges lie at these places in their pages, and the bytes around the target must stay.
template <class Copy>
bool copies_exactly(Copy copy, std::size_t size, std::size_t to_offset, std::size_t from_offset) {
  constexpr std::size_t half = 10 * 4096UL;
  std::vector<std::byte> memory(2 * half);
  for (std::size_t i = 0; i < half; ++i) memory[i] = static_cast<std::byte>(1 + (i % 251));
  std::vector<std::byte> expected = memory;
  std::copy_n(&memory[from_offset], size, &expected[half + to_offset]);
  copy(&memory[half + to_offset], &memory[from_offset], size);
  return memory == expected;
}

TEST_CASE("Each way to copy is exact at any size and alignment") {
  for (const std::size_t size :
       {0, 1, 8, 13, 16, 17, 63, 64, 65, 1025, 2048, 2049, 4096, 16'384, 36'345}) {
    for (const std::size_t to : {0, 1, 16, 31, 32, 63, 64}) {
      for (const std::size_t from : {0, 5, 16}) {
        CAPTURE(size, to, from);
        CHECK(copies_exactly(halyard::copy_bytes, size, to, from));
        CHECK(copies_exactly(halyard::copy_many_bytes, size, to, from));
        CHECK(copies_exactly(halyard::copy_nearby, size, to, from));
        CHECK(copies_exactly(halyard::copy_into_huge_output, size, to, from));
        CHECK(copies_exactly(halyard::copy_by_vectors, size, to, from));
        CHECK(copies_exactly(halyard::copy_past_caches, size, to, from));
      }
    }
  }
}

TEST_CASE("A hand-over copies exactly while it times its copies") {
  halyard::AdaptiveCopy hand_over;
  const auto copy = [&](auto... arguments) { hand_over.copy(arguments...); };
  for (std::size_t i = 0; i < 600; ++i)
    REQUIRE(copies_exactly(copy, 4000 + (7 * i), i % 64, i % 5));
}

TEST_CASE("A hand-over copies exactly in steps") {
  halyard::AdaptiveCopy hand_over;
  for (const std::size_t size : {131'071U, 131'072U, 131'073U, 1'000'003U}) {
    const Data from = pattern(size, size);
    Data to(size + 1);
    hand_over.copy(reinterpret_cast<std::byte*>(to.data()),
                   reinterpret_cast<const std::byte*>(from.data()), size);
    CHECK((std::equal(from.begin(), from.end(), to.begin()) && to.back() == 0));
  }
}

}  // namespace
}  // namespace test
