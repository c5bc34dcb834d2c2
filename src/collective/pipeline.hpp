#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "collective/copy_run.hpp"
#include "collective/message_run.hpp"
#include "collective/on_node/node_run.hpp"
#include "collective/planner.hpp"

namespace halyard::collective {

/// Takes one call at a time through its stages. A large call across hosts has many slices, of which
/// a few are under way at once, each on a track with a message tag of its own.
///
/// The tracks have turns in a fixed order, and a turn ends when a slice starts to cross between the
/// hosts. Only that stage runs out of turn. So the ranks of a host all use their ring in the same
/// order, whatever arrives first.
class Pipeline {
 public:
  /// What the stages run on. The pipeline defers `driver` whenever it can advance again, unless it
  /// `waits_on_node`.
  struct Means {
    job::Job& job;
    const job::Group& group;
    protocol::Mailbox& mailbox;
    DeferredTask& driver;
    ScratchPool& scratch;
  };

  /// `ring` is null if this rank is alone in its cluster.
  Pipeline(const Means& means, Ring* ring);

  /// The call and the header must last until `finish`. With `is_published`, this rank has already
  /// written the call's only step to the ring. Throws `std::bad_alloc`.
  void start(const Call& call, const CollectiveHeader& header, bool is_cancellable,
             bool is_published);
  [[nodiscard]] bool is_running() const { return call_ != nullptr; }
  /// Like `Executor::advance`, for the whole call.
  Advance advance(std::size_t& bytes);
  /// Ends a call. True if enough memory is kept to be worth releasing when idle.
  bool finish();
  /// Cancels the call's messages. True once none is left, and `finish_abandoned` may follow.
  bool abandon();
  /// No further call may start.
  void finish_abandoned();

  /// Whether this rank has taken a step on the ring since it last asked.
  bool has_moved_on_node() { return std::exchange(has_moved_on_node_, false); }
  [[nodiscard]] bool waits_on_node() const { return current_->is_on_node(); }
  /// The rank of the ring that the last stage on it waited for, or `kNobody`.
  [[nodiscard]] int awaited_on_node() const { return node_run_->awaited(); }

  // These three number ranks as the communicator does.
  [[nodiscard]] int awaited() const;
  /// An awaited rank that is no longer there, or `kNobody`.
  [[nodiscard]] int awaited_in_vain() const;
  [[nodiscard]] const Mismatch& mismatch() const { return mismatch_; }

  /// For the trace: when the first of the payloads that have arrived or left since the last call
  /// began to move, or zero.
  std::int64_t take_start_of_payloads();

  /// Call only between calls. False if another rank still needs some of the memory.
  bool release_memory();
  /// For a ring that goes on to serve another communicator.
  void forget_ring() { node_run_ = nullptr; }

 private:
  struct Track {
    Track(const Means& means, int tag);
    [[nodiscard]] bool is_on_node() const {
      return executor != nullptr && left.front().way == Stage::Way::on_node;
    }

    Plan plan;
    /// The stages of its slice that are not done.
    std::span<Stage> left;
    /// Runs the first of those. Null until that starts.
    Executor* executor = nullptr;
    MessageRun message_run;
    CopyRun copy_run;
  };

  Track& track(std::size_t index) { return index == 0 ? first_ : *more_[index - 1]; }
  void use_tracks(std::size_t count);
  void take_next_slice();
  void pass_turn();
  Advance advance_out_of_turn(std::size_t& bytes);
  void start_stage(Track& on);
  Advance advance_stage(Track& on, std::size_t& bytes);

  Means means_;
  Planner planner_;
  std::unique_ptr<NodeRun> node_run_;
  Track first_;
  /// Made when a call first needs them.
  std::vector<std::unique_ptr<Track>> more_;

  const Call* call_ = nullptr;
  const CollectiveHeader* header_ = nullptr;
  std::size_t slices_ = 0;
  std::size_t slices_started_ = 0;
  std::size_t slices_done_ = 0;
  std::size_t tracks_ = 1;
  /// The track whose turn it is, and its index.
  Track* current_ = &first_;
  std::size_t turn_ = 0;
  bool has_moved_on_node_ = false;
  bool is_cancellable_ = false;
  bool keeps_much_ = false;
  Mismatch mismatch_;
};

}  // namespace halyard::collective
