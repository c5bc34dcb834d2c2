#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "collective/on_node/direct_run.hpp"
#include "collective/on_node/ring_step.hpp"

namespace halyard::collective {

/// Runs a call among the ranks of a ring, as a pipeline of `RingStep`s. The first step of a large
/// call also carries the ranks' offers, which may turn it into a `DirectRun`.
class NodeRun final : public Executor {
 public:
  /// Larger elements go by messages.
  static constexpr std::size_t kLargestElement = 512;

  explicit NodeRun(Ring& ring) : ring_{ring} {}

  void start(const Stage& stage, const CollectiveHeader& header) override;
  /// Call after `start` if `Sequencer::try_inline` has already published the call's only step.
  void skip_first_write() { written_ = 1; }
  Advance advance(std::size_t& bytes) override;
  [[nodiscard]] int awaited() const override { return awaited_; }
  [[nodiscard]] Mismatch mismatch() const override { return mismatch_; }
  bool finish() override {
    return ring_.has_used_much() || (phase_ == Phase::reporting && direct_.has_mappings());
  }

  /// Call only between runs. False if another rank still needs some of the memory.
  bool release_memory();

 private:
  using PieceStep = RingStep<false>;

  /// A direct run ends with a step in which each rank reports whether it has read all.
  enum class Phase : std::uint8_t { offering, pieces, direct, reporting };

  /// In the first step of an uneven call, its head, all ranks learn the longest part's length.
  [[nodiscard]] bool is_head(std::uint64_t step) const { return call_->uneven && step == 0; }
  [[nodiscard]] PieceStep step_at(std::uint64_t step) const;

  void start_pieces();
  void choose_head();
  std::uint64_t divide(std::uint64_t length);
  [[nodiscard]] std::size_t whole_elements(std::size_t bytes) const;

  Advance advance_phase(std::size_t& bytes);
  Advance exchange_offers();
  Advance advance_in_pieces(std::size_t& bytes);
  Advance advance_directly(std::size_t& bytes);
  Advance exchange_reports();

  bool try_write();
  Advance hear(int first, int end);
  Advance try_read();
  bool read_head(const PieceStep& step);
  void copy_some_of_own_part();
  [[nodiscard]] bool has_done_all() const { return read_ == steps_ && own_.size == 0; }

  Ring& ring_;
  const Call* call_ = nullptr;
  const CollectiveHeader* header_ = nullptr;
  Phase phase_{};
  Offers offers_;
  DirectRun direct_{offers_};
  bool has_read_all_ = false;
  Lanes lanes_;
  std::size_t piece_ = 0;
  std::size_t lane_size_ = 0;
  /// The bytes of each part that the head step moved. Zero until that step is over.
  std::size_t head_ = 0;
  std::uint64_t longest_ = 0;
  std::uint64_t steps_ = 0;
  std::uint64_t written_ = 0;
  std::uint64_t read_ = 0;
  /// What this rank has yet to copy from its input to its output.
  OwnPart own_{};
  int ranks_heard_ = 0;  // In the step that is being read.
  int awaited_ = kNobody;
  Mismatch mismatch_;
  std::vector<std::byte> scratch_;
};

}  // namespace halyard::collective
