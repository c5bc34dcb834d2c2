#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <string>

// What the processes of a simulated job share, all in its working folder.
namespace simulation {

inline constexpr int kDescriptorLimit = 1024;

/// What one rank did to join.
struct Counts {
  /// To the launcher.
  std::atomic<std::int64_t> requests;
  /// The connections that it made or accepted.
  std::atomic<std::int64_t> connections;
  /// How often it began to speak on one: writes with no read between them count once.
  std::atomic<std::int64_t> messages;
  /// The most that were open when it made a socket or began a message.
  std::atomic<std::int64_t> descriptors;
  std::atomic<std::int64_t> sent;
  std::atomic<std::int64_t> received;
  /// The bytes of heap that the result holds.
  std::atomic<std::int64_t> kept;
};

struct Outcome {
  Counts counts;
  /// "joined", or the error.
  std::array<char, 256> text;
  std::size_t secrets_hash;
  std::uint16_t own_port;
  /// What it heard of the rank half way round the job.
  std::uint16_t opposites_port;
};

struct Board {
  static constexpr int kMostRanks = 20'000;

  int ranks;
  /// For the hosts and the simulator.
  pthread_barrier_t set_up;
  /// The launcher's barrier.
  pthread_barrier_t fence;
  std::atomic<int> stage;
  std::array<Outcome, kMostRanks> outcomes;
};

inline Board& board() {
  static Board* const shared = [] {
    const int file = ::open("board", O_RDWR | O_CREAT, 0600);
    if (::ftruncate(file, sizeof(Board)) != 0) std::abort();
    void* const memory =
        ::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    ::close(file);
    return static_cast<Board*>(memory);
  }();
  return *shared;
}

inline Outcome& outcome_of(int rank) { return board().outcomes.at(static_cast<std::size_t>(rank)); }

// The launcher's store.

inline void put(const std::string& key, const std::string& value) {
  std::ofstream{"key-" + key} << value;
}

inline std::optional<std::string> get(const std::string& key) {
  std::string value;
  if (std::ifstream{"key-" + key} >> value) return value;
  return std::nullopt;
}

}  // namespace simulation
