#include "collective/sequencer.hpp"

#include <utility>

#include "collective/on_device/device_buffers.hpp"
#include "collective/on_node/one_step.hpp"
#include "core/asio_errors.hpp"
#include "core/log.hpp"

namespace halyard::collective {
namespace {

using namespace std::chrono_literals;

// A rank often leaves because of a failure elsewhere, whose news is then on its way.
constexpr auto kTimeForBetterNews = 50ms;

// Long enough that a look at all ports after it costs next to nothing.
constexpr auto kPause = 1ms;

bool is_of_own_memory(const error_code& error) {
  return error == Error::device_failure || error == Error::out_of_memory;
}

}  // namespace

PendingCollective::PendingCollective(Sequencer& sequencer, detail::Completion& completion,
                                     Timeout timeout, const Call& first_call,
                                     const Signature& first_signature)
    : Pending{sequencer.job_.engine(), completion, timeout},
      call_{first_call},
      signature_{first_signature},
      sequencer_{sequencer},
      timeout_{timeout} {}

void PendingCollective::cancel(const error_code& reason) { sequencer_.give_up(*this, reason); }

Sequencer::Sequencer(Job& job, const Roster& roster, protocol::Mailbox& mailbox, SharedSegment ring)
    : job_{job},
      roster_{roster},
      mailbox_{mailbox},
      board_{job.board()},
      commons_{Commons::of(job)},
      message_run_{job, roster, mailbox, *this, commons_->scratch},
      inquiry_{job, roster, *this, commons_->inquiries},
      planner_{commons_->scratch},
      settling_{[this] { fail(settled_failure()); }} {
  if (ring.data() == nullptr) return;
  node_run_ = std::make_unique<NodeRun>(ring_.emplace(std::move(ring), roster.place_in_cluster(),
                                                      static_cast<int>(roster.cluster().size())));
}

const Failure& Sequencer::failure() {
  if (failure_.error) return failure_;
  if (ring_ && ring_->has_verdict()) [[unlikely]] {
    fail(ring_->verdict().failure());
  } else if (const auto& death = job_.death()) [[unlikely]] {
    fail(failure_by_death(roster_, *death));
  }
  return failure_;
}

// The others may have given up on this rank meanwhile. Its data would then be ahead of their
// verdict, which within a cluster is on the ring instead.
void Sequencer::read_notices_after_pause() {
  const auto now = messaging::Clock::now();
  if (now - std::exchange(last_start_, now) < kPause) return;
  job_.mesh().catch_up();
  job_.notices().serve();
}

void Sequencer::add(PendingCollective& operation) {
  const bool is_first = queue_.empty();
  if (is_first && roster_.leaders().size() > 1) read_notices_after_pause();
  if (const error_code error = failure().error) [[unlikely]] {
    if (is_first) return operation.complete(error);
    operation.came_too_late_ = true;  // It must not overtake those whose payload still moves.
  }
  queue_.push_back(operation);
  if (is_first) drive();
}

bool Sequencer::try_at_once(const Call& call, const Signature& signature) {
  if (!queue_.empty() || halted_ || !ring_ || ring_->has_verdict() || job_.death() ||
      !Stages::stays_whole_on_node(call, roster_)) {
    return false;
  }
  Ring& ring = *ring_;
  OneStep step{ring, call};
  if (!step.can_start()) return false;
  const Seal seal = history_.add(signature);
  step.publish(seal);
  ++moves_;
  messaging::Loop& loop = job_.engine().loop();
  if (loop.yields()) board_->notify(ring.own_subject());
  note_memory_use(ring.has_used_much());  // Here, while the others' data is on its way.
  is_ahead_ = !loop.wait_briefly([&] { return step.has_all_sources(seal); });
  if (!is_ahead_) step.finish();
  board_->notify(ring.own_subject());
  return !is_ahead_;
}

bool Sequencer::drive() {
  if (failure_.error) [[unlikely]] {
    wind_down();
    return true;
  }
  std::size_t bytes = 0;
  bool moved = false;
  bool moved_on_node = false;
  while (!queue_.empty() && !halted_ && !failure_.error) {
    const Advance result = advance(bytes);
    if (result == Advance::discord) break;
    if (result != Advance::waiting) {
      ++moves_;
      moved = true;
      moved_on_node |= stages_.front().on_node;
    }
    if (result != Advance::done) {
      on_waiting();
      break;
    }
    finish_stage();
  }
  if (moved_on_node) board_->notify(ring_->own_subject());
  job_.engine().loop().note_bytes(bytes);
  return moved;
}

// A user's reduction may throw anything, scratch memory may run out, and a device may fail.
Advance Sequencer::advance(std::size_t& bytes) {
  try {
    if (!stage_runs_) start_stage();
    const bool on_node = stages_.front().on_node;
    const Advance result = on_node ? node_run_->advance(bytes) : message_run_.advance(bytes);
    if (result != Advance::discord) return result;
    const Discord discord = on_node ? node_run_->discord() : message_run_.discord();
    if (is_of_own_memory(discord.error)) return give_up_for(discord.error, discord.error.message());
    on_discord(discord);
    return result;
  } catch (const std::bad_alloc&) {
    return give_up_for(Error::out_of_memory, "it has run out of memory");
  } catch (const system_error& error) {
    return is_of_own_memory(error.code()) ? give_up_for(error.code(), detail_of(error))
                                          : give_up_for(Error::collective_cancelled, error.what());
  } catch (const std::exception& error) {
    return give_up_for(Error::collective_cancelled, error.what());
  } catch (...) {
    return give_up_for(Error::collective_cancelled, "its reduction threw");
  }
}

Advance Sequencer::give_up_for(const error_code& code, const std::string& cause) {
  fail({explained(code, concat(roster_.name(roster_.rank()), " gave up ",
                               name_of(history_.last().signature.what), ": ", cause)),
        roster_.rank()});
  return Advance::discord;
}

void Sequencer::start_stage() {
  if (stages_.empty()) {
    if (!is_ahead_) history_.add(queue_.front().signature_);
    stages_ = planner_.plan(queue_.front().call_, roster_, job_.all_have_devices());
  }
  const Stage& stage = stages_.front();
  if (stage.on_node) {
    node_run_->start(*stage.call, history_.last());
    if (std::exchange(is_ahead_, false)) node_run_->skip_first_write();
  } else {
    message_run_.start(stage, history_.last());
  }
  stage_runs_ = true;
}

void Sequencer::finish_stage() {
  stage_runs_ = false;
  commons_->waits.remove(*this);
  inquiry_.note_stage_done();
  const bool on_node = stages_.front().on_node;
  if (!on_node) message_run_.give_back_scratch();
  note_memory_use(on_node ? node_run_->has_used_much() : message_run_.has_used_much());
  stages_ = stages_.subspan(1);
  PendingCollective& operation = queue_.front();
  if (stages_.empty()) stages_ = planner_.plan_rest(operation.call_, roster_);
  if (!stages_.empty()) return;
  planner_.give_back_scratch();
  queue_.pop_front();
  if (operation.on_call_done()) queue_.push_front(operation);
}

void Sequencer::note_memory_use(bool is_much) {
  if (is_much) commons_->idle_memory.keep_among_recent(*this);
  commons_->idle_memory.release_expired();
}

bool Sequencer::release(IdleMemory::Reason reason) {
  if (stage_runs_) return false;
  message_run_.release_memory();
  if (!ring_) return true;
  const bool is_all = node_run_->release_memory();
  // Unmapping the flags frees little, so a loop over many communicators must not pay for it.
  if (reason == IdleMemory::Reason::expired || !std::exchange(was_displaced_, true))
    ring_->release_desks();
  return is_all || job_.death();  // A dead rank never reads the rest.
}

int Sequencer::awaited() const {
  if (!stage_runs_ || halted_) return kNobody;
  const Stage& stage = stages_.front();
  const int rank = stage.on_node ? node_run_->awaited() : message_run_.awaited();
  return rank == kNobody || rank == stage.call->rank ? kNobody : stage.member(rank);
}

void Sequencer::on_waiting() {
  if (stages_.front().on_node) commons_->waits.add(*this);
  const DeviceBuffers* device = stages_.front().call->device;
  if (device != nullptr && device->was_busy()) job_.engine().loop().request(*this);
  inquiry_.watch(queue_.front().timeout_);
  if (ring_ && ring_->has_verdict()) [[unlikely]]
    return fail(ring_->verdict().failure());
  if (!job_.has_any_left()) [[likely]]
    return;
  const int rank = stages_.front().on_node ? awaited() : message_run_.awaited_in_vain();
  if (rank != kNobody && (!stages_.front().on_node || job_.has_left(roster_[rank].job_rank)))
    fail_soon(failure_by_leave(roster_, rank));
}

Board::Subject Sequencer::subject() const {
  const int rank = node_run_->awaited();
  return rank == kNobody || !ring_ ? Board::Subject{} : ring_->subject_of(rank);
}

void Sequencer::on_discord(const Discord& discord) {
  const int other = stages_.front().member(discord.rank);
  if (discord.error) return fail_soon(failure_by_leave(roster_, other));

  const Seal& ours = history_.last();
  const std::uint64_t number = history_.calls() - 1;
  std::string text;
  if (discord.seal == ours) {
    text = concat("in collective number ", number + 1, ", ", name_of(ours.signature.what), ", ",
                  roster_.name(other), " sent ", discord.bytes_sent, " bytes, but ",
                  roster_.name(roster_.rank()), " expected ", discord.bytes_expected);
  } else if (discord.seal.sequence == ours.sequence && discord.seal.signature != ours.signature) {
    text = describe_mismatch(number, roster_.rank(), ours.signature, other, discord.seal.signature);
  } else {
    halt();
    differing_rank_ = other;
    inquiry_.ask_about_the_past(other);
    return on_job_news();
  }
  fail({explained(Error::collective_mismatch, text), other});
}

void Sequencer::fail_for_the_past(int other_rank) {
  fail({explained(Error::collective_mismatch,
                  concat(roster_.name(roster_.rank()), " and ", roster_.name(other_rank),
                         " differed in some collective before number ", history_.calls() + 1)),
        other_rank});
}

void Sequencer::on_job_news() {
  // What is all there still counts, so that a rank's end does not spoil the call before it.
  while (!failure_.error && drive()) {
  }
  if (failure().error || differing_rank_ == kNobody) return;
  if (job_.has_left(roster_[differing_rank_].job_rank)) fail_for_the_past(differing_rank_);
}

void Sequencer::give_up(const PendingCollective& operation, const error_code& reason) {
  if (failure().error) return;
  if (differing_rank_ != kNobody) return fail_for_the_past(differing_rank_);
  if (halted_) return fail(settled_failure());
  const char* name = name_of(operation.signature_.what);
  if (reason != timed_out()) {
    own_reason_ = reason;
    return fail({explained(Error::collective_cancelled,
                           concat(roster_.name(roster_.rank()), " cancelled ", name)),
                 roster_.rank()});
  }
  const int late = inquiry_.late_rank();
  fail({explained(reason, concat(name, " timed out on ", roster_.name(roster_.rank()),
                                 late == kNobody ? "" : ", waiting for " + roster_.name(late))),
        late == kNobody ? roster_.rank() : late});
}

void Sequencer::halt() {
  halted_ = true;
  commons_->waits.remove(*this);
}

void Sequencer::fail_soon(const Failure& failure) {
  halt();
  likely_failure_ = failure;
  job_.engine().loop().poller().start_timer(settling_, kTimeForBetterNews);
}

Failure Sequencer::settled_failure() const {
  const error_code loss = job_.loss(roster_[likely_failure_.rank].job_rank);
  if (!loss) return likely_failure_;
  const bool is_own_fault = loss == Error::device_failure && job_.has_device_fault();
  return {loss, is_own_fault ? roster_.rank() : likely_failure_.rank};
}

void Sequencer::fail(const Failure& failure) {
  if (failure_.error || !failure.error) return;
  failure_ = failure;
  if (ring_ && ring_->has_verdict()) {
    failure_ = ring_->verdict().failure();
  } else if (const auto death = job_.latest_death()) {
    failure_ = failure_by_death(roster_, *death);
  } else if (ring_) {
    ring_->post(Verdict{failure_});
    board_->wake_all();
  }
  if (failure_.error != Error::peer_lost || !job_.latest_death()) inquiry_.spread(failure_);
  // The late rank may be stuck for good, and the end of this one must not wait for it.
  if (failure_.error == timed_out() && failure_.rank >= 0 && failure_.rank < roster_.size())
    job_.mesh().suspect(roster_[failure_.rank].job_rank);
  const bool is_its_doing = failure_.error == Error::peer_closed ||
                            failure_.error == Error::collective_cancelled ||
                            is_of_own_memory(failure_.error);
  if (is_its_doing && failure_.rank >= 0 && failure_.rank < roster_.size() &&
      failure_.rank != roster_.rank()) {
    bootstrap::blame(roster_[failure_.rank].job_rank);
  }
  log(LogLevel::warn, "a communicator has failed: ", failure_.error.message());
  stop();
}

void Sequencer::stop() {
  if (ring_) ring_->withdraw();
  halt();
  settling_.stop_timer();
  inquiry_.stop();
  job_.engine().loop().request(*this);
}

void Sequencer::close(const error_code& later, std::function<void()> on_idle) {
  if (!queue_.empty()) give_up(queue_.front(), aborted());
  own_reason_ = aborted();
  failure_ = {later, roster_.rank()};
  on_idle_ = std::move(on_idle);
  stop();
}

void Sequencer::wind_down() {
  if (!message_run_.abandon()) return;
  mailbox_.close();
  stage_runs_ = false;
  while (!queue_.empty()) {
    PendingCollective& operation = queue_.front();
    operation.complete(own_reason_ && !operation.came_too_late_ ? own_reason_ : failure_.error);
  }
  message_run_.give_back_scratch();
  planner_.give_back_scratch();
  if (!release(IdleMemory::Reason::expired)) commons_->idle_memory.keep(*this);
  if (on_idle_) std::exchange(on_idle_, nullptr)();
}

}  // namespace halyard::collective
