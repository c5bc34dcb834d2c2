#include "collective/sequencer.hpp"

#include <utility>

#include "collective/failures.hpp"
#include "core/asio_errors.hpp"
#include "trace/recorder.hpp"

namespace halyard::collective {
namespace {

using namespace std::chrono_literals;

// After a pause this long, polling all UCX workers adds a negligible cost.
constexpr auto kPause = 1ms;

// Another host often takes longer to answer than a worker spins. A sleep would then cost two
// wake-ups in a row: the carrier's, and those of the ranks that wait for it.
constexpr int kSpinsForOtherHosts = 8;

}  // namespace

PendingCollective::PendingCollective(Sequencer& sequencer, Request& request, Timeout timeout,
                                     const Call& first_call, const Signature& first_signature)
    : Pending{sequencer.job_.engine(), request, timeout},
      call_{first_call},
      signature_{first_signature},
      sequencer_{sequencer},
      timeout_{timeout} {}

void PendingCollective::cancel(const error_code& reason) { sequencer_.give_up(*this, reason); }

void PendingCollective::on_queue_turn() {
  is_held_ = false;
  sequencer_.loop_.defer(sequencer_);
}

Inquirer* PendingCollective::inquirer() const {
  return sequencer_.has_failed() ? nullptr : &sequencer_.resources_.inquiry;
}

Sequencer::Sequencer(JobResources& resources, const job::Group& group, protocol::Mailbox& mailbox,
                     std::unique_ptr<Ring> ring)
    : resources_{resources},
      job_{*resources_.job},
      group_{group},
      mailbox_{mailbox},
      control_block_{job_.control_block()},
      ring_{std::move(ring)},
      stall_detector_{resources, group, *this},
      agreement_{resources, group, ring_.get(), [this] { stop(); }},
      pipeline_{{job_, group, mailbox, *this, resources_.scratch}, ring_.get()} {
  resources_.notices.add(group, stall_detector_);
  resources_.notices.add(group, absence_watch_);
}

const Failure& Sequencer::failure() {
  agreement_.read_ring();
  return agreement_.failure();
}

// The other ranks may have timed out on this one during a pause, and their data would be read
// before their failure notice. Within one cluster the ring holds the failure record instead.
void Sequencer::read_notices_after_pause() {
  const auto now = Clock::now();
  if (now - std::exchange(last_start_, now) < kPause) return;
  job_.connections().catch_up();
  resources_.notices.run_deferred();
}

void Sequencer::add(PendingCollective& operation) {
  const bool is_first = queue_.empty();
  if (is_first && group_.leaders().size() > 1) read_notices_after_pause();
  if (const error_code error = failure().error) [[unlikely]] {
    if (is_first) return operation.complete(error);
    operation.came_too_late_ = true;  // It must complete after earlier calls that still move data.
  }
  queue_.push_back(operation);
  if (is_first) drive();
}

bool Sequencer::drive() {
  if (has_failed()) [[unlikely]] {
    wind_down();
    return true;
  }
  std::size_t bytes = 0;
  bool moved = false;
  while (!queue_.empty() && !halted_ && !queue_.front().is_held_) {
    const Advance result = recorder_ == nullptr ? advance(bytes) : advance_traced(bytes);
    if (result == Advance::mismatch) break;
    if (result != Advance::waiting) {
      ++moves_;
      moved = true;
    }
    if (result != Advance::done) {
      if (moved && group_.local_size() != group_.size()) loop_.stay_awake(kSpinsForOtherHosts);
      on_waiting();
      break;
    }
    finish_call();
  }
  if (pipeline_.has_moved_on_node()) control_block_->notify(ring_->own_subject());
  if (moved) loop_.note_send();
  loop_.note_bytes(bytes);
  return moved;
}

// A user's reduction may throw anything, scratch memory may run out, and a device may fail.
Advance Sequencer::advance(std::size_t& bytes) {
  try {
    if (!pipeline_.is_running()) start_call();
    const Advance result = pipeline_.advance(bytes);
    if (result != Advance::mismatch) return result;
    const Mismatch mismatch = pipeline_.mismatch();
    if (is_of_own_memory(mismatch.error))
      return give_up_for(mismatch.error, mismatch.error.message());
    on_mismatch(mismatch);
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

[[gnu::noinline]] Advance Sequencer::advance_traced(std::size_t& bytes) {
  const Request* const request = &queue_.front().request();
  const bool starts = !pipeline_.is_running();
  const std::int64_t start = trace::now();
  const Advance result = advance(bytes);
  if (result == Advance::mismatch || (result == Advance::waiting && !starts)) return result;
  // The payloads of messages move outside the call.
  const std::int64_t payloads_start = pipeline_.take_start_of_payloads();
  const int rank = result == Advance::done ? kNobody : awaited();
  recorder_->record({.request = request,
                     .moving_since = payloads_start != 0 ? payloads_start : start,
                     .peer = rank == kNobody ? kNobody : group_[rank].job_rank,
                     .kind = trace::Event::Kind::moved});
  return result;
}

void Sequencer::list_operations(std::vector<Reporter::Entry>& entries, std::size_t most) {
  std::uint64_t number = history_.calls() + (pipeline_.is_running() || is_ahead_ ? 0 : 1);
  for (PendingCollective& pending : queue_) {
    if (entries.size() >= most) return;
    const Signature& signature = pending.signature_;
    diagnosis::Operation operation{
        .kind = diagnosis::Operation::Kind::collective,
        .flags = needs_all_ranks(signature.what) ? diagnosis::Operation::kNeedsAll : 0U,
        // The calls behind the first wait for the same rank.
        .peer = awaited(),
        .bytes = signature.bytes,
        .number = number++};
    std::string_view{name_of(signature.what)}.copy(operation.name.data(),
                                                   operation.name.size() - 1);
    entries.push_back({operation, &pending});
  }
}

Advance Sequencer::give_up_for(const error_code& code, const std::string& cause) {
  fail(failure_by_own_fault(group_, name_of(history_.last().signature().what), code, cause));
  return Advance::mismatch;
}

void Sequencer::fail_for_own(const char* name, const error_code& cause) {
  if (failure().error) return;
  const Error code =
      cause == Error::device_failure ? Error::device_failure : Error::collective_cancelled;
  fail(failure_by_own_fault(group_, name, code, cause.message()));
}

void Sequencer::start_call() {
  PendingCollective& operation = queue_.front();
  if (!is_ahead_) history_.add(operation.signature_);
  operation.number_ = history_.calls();
  pipeline_.start(operation.call_, history_.last(), operation.has_timeout_or_ticket(),
                  std::exchange(is_ahead_, false));
}

void Sequencer::finish_call() {
  resources_.waits.remove(*this);
  stall_detector_.note_call_done();
  note_memory_use(pipeline_.finish());
  PendingCollective& operation = queue_.front();
  queue_.pop_front();
  if (operation.on_call_done()) queue_.push_front(operation);
}

bool Sequencer::release(IdleMemory::Reason reason) {
  if (pipeline_.is_running()) return false;
  const bool is_all = pipeline_.release_memory();
  if (!ring_) return true;
  // Unmapping the flags frees little, so a loop over many communicators must not pay for it.
  if (reason == IdleMemory::Reason::expired || !std::exchange(was_displaced_, true))
    ring_->release_slots();
  return is_all || first_death_in(job_, group_);  // A dead rank never reads the rest.
}

int Sequencer::awaited() const { return halted_ ? kNobody : pipeline_.awaited(); }

void Sequencer::on_waiting() {
  pipeline_.waits_on_node() ? resources_.waits.add(*this) : resources_.waits.remove(*this);
  stall_detector_.watch(queue_.front().timeout_);
  agreement_.read_ring();
  if (halted_ || job_.membership().is_whole()) [[likely]]
    return;
  if (const int rank = pipeline_.awaited_in_vain(); rank != kNobody) fail_soon_for_leave_of(rank);
}

job::NodeControlBlock::Subject Sequencer::subject() const {
  const int rank = pipeline_.awaited_on_node();
  return rank == kNobody ? job::NodeControlBlock::Subject{} : ring_->subject_of(rank);
}

void Sequencer::on_mismatch(const Mismatch& mismatch) {
  const int other = mismatch.rank;
  if (mismatch.error) return fail_soon_for_leave_of(other);
  if (const auto known = failure_by_mismatch(group_, history_, mismatch, other))
    return fail(*known);
  halt();
  stall_detector_.ask_about_the_past(other);
  on_job_news();
}

void Sequencer::on_job_news() {
  resources_.notices.run_deferred();  // Notices may tell why a rank has left.
  // Finish the calls whose data has all arrived, so that a rank's end does not fail earlier ones.
  while (!has_failed() && drive()) {
  }
  if (failure().error) return;
  const int other = stall_detector_.differing_rank();
  if (other != kNobody && job_.membership().has_left(group_[other].job_rank))
    fail(failure_by_earlier_call(group_, history_, other));
}

void Sequencer::give_up(const PendingCollective& operation, const error_code& reason) {
  give_up(name_of(operation.signature_.what), stall_detector_.late_rank(), reason);
}

void Sequencer::give_up(const char* name, int late, const error_code& reason) {
  if (failure().error) return;
  if (const int other = stall_detector_.differing_rank(); other != kNobody)
    return fail(failure_by_earlier_call(group_, history_, other));
  if (halted_) return agreement_.settle_now();
  if (reason == Error::device_failure) return fail_for_own(name, reason);
  if (reason == timed_out()) return fail(failure_by_timeout(group_, name, late, reason));
  own_reason_ = reason;
  fail(failure_by_cancellation(group_, name));
}

void Sequencer::halt() {
  halted_ = true;
  inline_ring_ = nullptr;
  resources_.waits.remove(*this);
}

void Sequencer::fail_soon_for_leave_of(int rank) {
  halt();
  agreement_.suspect_leave(rank);
}

void Sequencer::report_failure_to(int rank) {
  const Failure& failure = agreement_.failure();
  // All ranks hear of a death or a revocation anyway.
  if (!failure.error || failure.error == Error::worker_closed || failure.error == Error::revoked ||
      first_death_in(job_, group_) || !reported_to_.insert(rank).second)
    return;
  resources_.notices.send(
      group_, rank, {.kind = Notice::Kind::failure, .failure_record = FailureRecord{failure}});
}

void Sequencer::stop() {
  if (ring_ && !has_ended_cleanly_) ring_->withdraw();
  halt();
  stall_detector_.stop();
  absence_watch_.stop();
  loop_.defer(*this);
}

void Sequencer::close(const error_code& later, std::function<void()> on_idle) {
  has_ended_cleanly_ = queue_.empty() && !failure().error && !halted_;
  if (!queue_.empty()) give_up(queue_.front(), aborted());
  own_reason_ = aborted();
  agreement_.close(later);
  resources_.notices.remove(group_, absence_watch_);
  resources_.notices.remove(group_, stall_detector_);
  on_idle_ = std::move(on_idle);
  stop();
}

void Sequencer::wind_down() {
  while (!concurrent_.empty()) {
    ConcurrentCollective& operation = concurrent_.front();
    concurrent_.pop_front();
    operation.abandon(own_reason_ ? own_reason_ : agreement_.failure().error);
  }
  if (!pipeline_.abandon()) return;
  mailbox_.close();
  if (!queue_.empty()) job_.engine().note_setback();
  while (!queue_.empty()) {
    PendingCollective& operation = queue_.front();
    operation.complete(own_reason_ && !operation.came_too_late_ ? own_reason_
                                                                : agreement_.failure().error);
  }
  pipeline_.finish_abandoned();
  if (!release(IdleMemory::Reason::expired)) {
    resources_.idle_memory.keep(*this);
  } else if (has_ended_cleanly_) {
    pipeline_.forget_ring();
    resources_.spare_rings.keep(std::move(ring_));
  }
  if (on_idle_) std::exchange(on_idle_, nullptr)();
}

}  // namespace halyard::collective
