#pragma once

#include <thread>
#include <vector>

namespace test {

inline constexpr int kThreads = 3;
inline constexpr int kRounds = 24;

/// Runs `work(thread)` on that many threads, and waits for them.
void together(const auto& work) {
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) threads.emplace_back(work, thread);
}

/// From tiny to large enough for a rendezvous.
inline int count_for(int round) {
  if (round % 8 == 7) return 40'000;
  return round % 2 == 0 ? 1 : 700;
}

}  // namespace test
