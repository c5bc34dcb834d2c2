#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

namespace halyard {

/// Decides between a peer that has copied a message out of shared memory and an owner that takes
/// the message back: whichever uses its ticket first wins, even if the other is stopped.
///
/// A ticket names a shared word and the value that it has while the ticket is unused. Only its
/// user writes the word, so that in a stream of messages it stays in the peer's cache.
class Tickets {
 public:
  using Word = std::atomic<std::uint32_t>;
  static constexpr std::uint32_t kWords = 512;

  /// Null while `kWords` tickets are out.
  std::optional<std::uint32_t> issue() {
    const std::scoped_lock lock{mutex_};
    if (returned_.empty()) return fresh_ < kWords ? std::optional{fresh_++} : std::nullopt;
    const std::uint32_t ticket = returned_.back();
    returned_.pop_back();
    return ticket;
  }

  /// For a ticket that either side has used.
  void take_back(std::uint32_t ticket) {
    const std::scoped_lock lock{mutex_};
    returned_.push_back(ticket + kWords);
  }

  /// False if the other side was first. `words` start as zeros.
  static bool use(Word* words, std::uint32_t ticket) {
    // Tickets that are out together may go to different peers, so they get different cache lines.
    constexpr std::uint32_t per_line = 64 / sizeof(Word);
    constexpr std::uint32_t lines = kWords / per_line;
    const std::uint32_t index = ticket % kWords;
    std::uint32_t unused = ticket - index;
    return words[(index % lines * per_line) + (index / lines)].compare_exchange_strong(
        unused, unused + kWords);
  }

 private:
  std::mutex mutex_;
  std::uint32_t fresh_ = 0;
  std::vector<std::uint32_t> returned_;
};

}  // namespace halyard
