#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "collective/call.hpp"
#include "collective/on_node/direct_run.hpp"
#include "collective/on_node/lanes.hpp"
#include "collective/on_node/ring.hpp"
#include "collective/run.hpp"
#include "memory/copy.hpp"

namespace halyard::collective {

/// Runs a call among the ranks of a ring. Each step moves one piece of every part: its sender
/// publishes it, and its readers copy or reduce it straight into their output. A large
/// call is first tried as a `DirectRun`.
class NodeRun {
 public:
  /// Larger elements go by messages.
  static constexpr std::size_t kLargestElement = 512;

  explicit NodeRun(Ring& ring) : ring_{ring}, direct_{ring} {}

  /// For two ranks or more. Both arguments must last until the run is over.
  void start(const Call& call, const Seal& seal);

  /// After `start`, for a call that a `OneStep` has published.
  void skip_first_write() { written_ = 1; }

  /// Adds what it copied to `bytes`.
  Advance advance(std::size_t& bytes);

  /// `kNobody` unless the last advance ended for want of that rank.
  [[nodiscard]] int awaited() const { return awaited_; }
  [[nodiscard]] const Discord& discord() const { return discord_; }

  /// After a run: whether it has used memory that is worth giving back.
  bool has_used_much() {
    return ring_.has_used_much() || (goes_directly_ && direct_.has_mappings());
  }
  /// Between runs. False if another rank still needs some of it.
  bool release_memory();

 private:
  /// In the first step of an uneven call, its head, all ranks learn the longest part's length. Each
  /// lane then starts with the size of its whole part, for the reader to check.
  static constexpr std::size_t kSizeField = 16;

  [[nodiscard]] bool is_head(std::uint64_t step) const { return call_->uneven && step == 0; }

  void choose_pieces();
  void choose_head();
  std::uint64_t divide(std::uint64_t length);
  [[nodiscard]] std::size_t whole_elements(std::size_t bytes) const;
  [[nodiscard]] Extent going_to(int rank) const { return lanes_.going_to(*call_, rank); }
  [[nodiscard]] Extent coming_from(int rank) const { return Lanes::coming_from(*call_, rank); }
  [[nodiscard]] Extent piece_of(Extent part, std::uint64_t step) const;
  [[nodiscard]] const std::byte* lane_from(int rank) const;
  [[nodiscard]] std::size_t step_size() const { return lanes_.count * lane_size_; }

  Advance advance_in_pieces(std::size_t& bytes);
  [[nodiscard]] bool has_done_all() const { return read_ == steps_ && own_.size == 0; }
  bool try_write();
  void publish(std::byte* payload);
  void deliver(std::byte* to, const std::byte* from, std::size_t size,
               Origin origin = Origin::another_rank) const;
  void find_own_part();
  void copy_some_of_own_part();
  Advance try_read();
  bool agrees_with(int rank, const Ring::Cell& cell);
  void copy_pieces() const;
  void reduce_pieces();

  Ring& ring_;
  const Call* call_ = nullptr;
  const Seal* seal_ = nullptr;

  DirectRun direct_;
  bool goes_directly_ = false;
  Lanes lanes_;
  std::size_t piece_ = 0;
  std::size_t lane_size_ = 0;
  /// What the head has moved of each part, once it is over.
  std::size_t head_ = 0;
  std::uint64_t longest_ = 0;

  std::uint64_t steps_ = 0;
  std::uint64_t written_ = 0;
  std::uint64_t read_ = 0;
  /// What this rank has yet to copy from its input to its output.
  struct {
    std::byte* to;
    const std::byte* from;
    std::size_t size;
  } own_{};
  int ranks_seen_ = 0;  // In the step that is being read.
  int awaited_ = kNobody;
  Discord discord_;
  std::vector<std::byte> partial_;
  HandOver hand_over_;
};

}  // namespace halyard::collective
