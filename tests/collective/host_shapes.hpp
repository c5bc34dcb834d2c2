#pragma once

#include <array>
#include <cstddef>
#include <string_view>

// The layouts and sizes with which jobs test the reuse of a pipeline's tracks. A job cannot see its
// slices, so slicing_test.cpp checks that these give more of them than there are tracks.
namespace test {

/// A letter names each rank's host. The hosts are alike or not, with ranks in any order, and the
/// last layout has more of them than exchange directly.
inline constexpr std::array<std::string_view, 6> kHostLayouts{
    "abcabc", "abbab", "aaab", "abacbcabcc", "aaaaaabbbbbb", "abcdefghiab"};

// Both are a rank's larger buffer, in elements of 8 bytes.
constexpr std::size_t count_of_many_slices(std::string_view hosts) {
  return hosts.size() > 6 ? 200'001 : 120'001;
}
inline constexpr std::size_t kCountOfManySlicesWithDevices = 1'100'001;

}  // namespace test
