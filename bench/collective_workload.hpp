#pragma once

#include <cstddef>
#include <halyard/collective/communicator.hpp>
#include <span>
#include <string>
#include <vector>

namespace bench {

/// One collective of floats at one size, which is that of a rank's larger buffer. The root moves on
/// by one rank with each step, so that no rank runs far ahead.
class CollectiveWorkload {
 public:
  struct Kind;
  using Floats = std::span<float>;

  static std::vector<std::string> names();

  CollectiveWorkload(const std::string& name, std::size_t bytes, int its_rank, int job_size);

  void spoil();
  void run(halyard::Communicator& world, std::size_t steps);
  /// Throws if the output is not what that many steps should have left.
  void check(std::size_t steps);

  // For the kinds.
  int rank;
  int ranks;
  int root = 0;
  /// Elements for each rank, where a buffer is divided.
  std::size_t share;
  Floats input;
  Floats output;
  std::vector<std::size_t> counts;
  std::vector<halyard::Route> routes;

 private:
  const Kind& kind_;
  std::vector<float> storage_;
};

}  // namespace bench
