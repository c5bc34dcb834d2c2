#include "collective/pipeline.hpp"

#include <algorithm>

#include "collective/on_device/device_buffers.hpp"

namespace halyard::collective {

Pipeline::Track::Track(const Means& means, int tag)
    : plan{means.scratch},
      message_run{means.job, means.group, means.mailbox, tag, means.driver, means.scratch},
      copy_run{means.job.engine().loop(), means.driver} {}

Pipeline::Pipeline(const Means& means, Ring* ring)
    : means_{means},
      planner_{means.group, means.job.all_have_devices()},
      node_run_{ring != nullptr ? std::make_unique<NodeRun>(*ring) : nullptr},
      first_{means, 0} {}

void Pipeline::start(const Call& call, const CollectiveHeader& header, bool is_cancellable,
                     bool is_published) {
  call_ = &call;
  header_ = &header;
  is_cancellable_ = is_cancellable;
  slices_started_ = slices_done_ = 0;
  slices_ = planner_.divide(call);
  if (slices_ > 1) use_tracks(std::min(slices_, Slicing::kMostUnderWay));
  take_next_slice();
  if (!is_published) return;
  start_stage(first_);
  node_run_->skip_first_write();
}

[[gnu::noinline]] void Pipeline::use_tracks(std::size_t count) {
  while (more_.size() + 1 < count)
    more_.push_back(std::make_unique<Track>(means_, static_cast<int>(more_.size()) + 1));
  tracks_ = count;
  keeps_much_ = true;
}

inline void Pipeline::take_next_slice() {
  planner_.plan(*call_, slices_started_++, current_->plan);
  current_->left = current_->plan.stages;
}

void Pipeline::pass_turn() {
  turn_ = (turn_ + 1) % tracks_;
  current_ = &track(turn_);
}

Advance Pipeline::advance(std::size_t& bytes) {
  Advance so_far = tracks_ > 1 ? advance_out_of_turn(bytes) : Advance::waiting;
  for (; so_far != Advance::mismatch; so_far = Advance::moved) {
    if (slices_done_ == slices_) return Advance::done;
    Track& own = *current_;
    if (own.left.empty()) {
      slices_started_ < slices_ ? take_next_slice() : pass_turn();
      continue;
    }
    const bool ends_turn = tracks_ > 1 && own.executor == nullptr && own.left.front().crosses;
    if (own.executor == nullptr) start_stage(own);
    const Advance result = advance_stage(own, bytes);
    if (result == Advance::mismatch) return result;
    if (ends_turn) {
      pass_turn();
    } else if (result != Advance::done) {
      return result == Advance::waiting ? so_far : result;
    }
  }
  return so_far;
}

[[gnu::noinline]] Advance Pipeline::advance_out_of_turn(std::size_t& bytes) {
  Advance so_far = Advance::waiting;
  for (std::size_t i = 1; i < tracks_; ++i) {
    Track& other = track((turn_ + i) % tracks_);
    const Advance result =
        other.executor == nullptr ? Advance::waiting : advance_stage(other, bytes);
    if (result == Advance::mismatch) return result;
    if (result != Advance::waiting) so_far = Advance::moved;
  }
  return so_far;
}

void Pipeline::start_stage(Track& on) {
  const Stage& stage = on.left.front();
  Executor* executor = &on.message_run;
  if (stage.way == Stage::Way::on_node) executor = node_run_.get();
  if (stage.way == Stage::Way::copies) executor = &on.copy_run;
  on.message_run.set_cancellable(is_cancellable_);
  executor->start(stage, *header_);
  on.executor = executor;
}

// Returns `done` also for a stage that has to start again by messages.
inline Advance Pipeline::advance_stage(Track& on, std::size_t& bytes) {
  const Advance result = on.executor->advance(bytes);
  has_moved_on_node_ |= result != Advance::waiting && on.is_on_node();
  if (result == Advance::waiting || result == Advance::moved) {
    if (call_->device != nullptr && call_->device->was_busy())
      means_.job.engine().loop().defer(means_.driver);
    return result;
  }
  if (result == Advance::mismatch) {
    mismatch_ = on.executor->mismatch();
    mismatch_.rank = on.left.front().member(mismatch_.rank);
    return result;
  }
  keeps_much_ |= std::exchange(on.executor, nullptr)->finish();
  on.left =
      result == Advance::done ? on.left.subspan(1) : Planner::plan_by_messages(*call_, on.left);
  if (on.left.empty()) ++slices_done_;
  return Advance::done;
}

bool Pipeline::finish() {
  for (; tracks_ > 1; --tracks_) track(tracks_ - 1).plan.scratch.give_back();
  first_.plan.scratch.give_back();
  call_ = nullptr;
  current_ = &first_;
  turn_ = 0;
  return std::exchange(keeps_much_, false) || first_.plan.has_long_lists();
}

void Pipeline::finish_abandoned() {
  for (std::size_t i = 0; i < tracks_; ++i) {
    track(i).executor = nullptr;
    track(i).message_run.finish();
  }
  finish();
}

bool Pipeline::abandon() {
  bool is_over = true;
  for (std::size_t i = 0; i < tracks_; ++i) is_over &= track(i).message_run.abandon();
  return is_over;
}

int Pipeline::awaited() const {
  if (current_->executor == nullptr) return kNobody;
  const Stage& stage = current_->left.front();
  const int rank = current_->executor->awaited();
  return rank == kNobody || rank == stage.call->rank ? kNobody : stage.member(rank);
}

int Pipeline::awaited_in_vain() const {
  if (!waits_on_node()) return current_->message_run.awaited_in_vain();
  const int rank = awaited();
  const bool has_left =
      rank != kNobody && means_.job.membership().has_left(means_.group[rank].job_rank);
  return has_left ? rank : kNobody;
}

std::int64_t Pipeline::take_start_of_payloads() {
  std::int64_t first = INT64_MAX;
  for (std::size_t i = 0; i < tracks_; ++i)
    first = std::min(first, track(i).message_run.take_start_of_payloads());
  return first == INT64_MAX ? 0 : first;
}

bool Pipeline::release_memory() {
  more_.clear();
  first_.plan.release_lists();
  first_.message_run.release_memory();
  return node_run_ == nullptr || node_run_->release_memory();
}

}  // namespace halyard::collective
