#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

// Contenders take turns in short blocks, so that a ratio holds while the machine's speed drifts.
namespace bench {

/// For each contender, its microseconds per step in each turn.
using Times = std::vector<std::vector<double>>;

/// `run(steps)` returns microseconds.
template <class Run>
std::size_t steps_per_block(Run run) {
  constexpr double block = 10'000;
  run(1);  // UCX sets things up on first use.
  for (std::size_t steps = 1;; steps *= 4) {
    const double microseconds = run(steps);
    if (microseconds < block / 4) continue;
    const double fitting = static_cast<double>(steps) * block / microseconds;
    return std::max<std::size_t>(2, static_cast<std::size_t>(fitting));
  }
}

/// `run(contender, steps)` returns microseconds.
template <class Run>
Times take_turns(std::size_t contenders, std::size_t turns, Run run) {
  std::vector<std::size_t> steps(contenders);
  for (std::size_t i = 0; i < contenders; ++i) {
    steps[i] = steps_per_block([&](std::size_t count) { return run(i, count); });
  }
  Times times(contenders);
  for (std::size_t turn = 0; turn < turns; ++turn) {
    for (std::size_t place = 0; place < contenders; ++place) {
      const std::size_t i = (turn + place) % contenders;  // Each goes first as often.
      times[i].push_back(run(i, steps[i]) / static_cast<double>(steps[i]));
    }
  }
  return times;
}

}  // namespace bench
