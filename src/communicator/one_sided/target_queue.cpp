#include "communicator/one_sided/target_queue.hpp"

#include <utility>

#include "communicator/one_sided/window.hpp"

namespace halyard::communicator::one_sided {
namespace {

/// Bounds what an origin can make a target hold, at 512 KiB. It also bounds the requests for the
/// lock, so that no two that are unanswered have the same serial number.
constexpr std::size_t kMostUnanswered = 64;

}  // namespace

void TargetQueue::Entry::end(const error_code& error) {
  if (pending != nullptr) std::exchange(pending, nullptr)->complete(error);
}

bool TargetQueue::admits(Request& request) {
  if (closed_by_) {
    window_.engine().complete(request, closed_by_);
    return false;
  }
  if (!in_list<PointToPoint>(*this)) {
    window_.communicator().add(*this);
    window_.communicator().watch(rank_);
  }
  return true;
}

void TargetQueue::start(Access&& access, Request& request) {
  if (!admits(request) || region_path_.try_start(access, request)) return;
  Scheduler& scheduler = window_.engine();
  const auto entry = unsent_.emplace(unsent_.end(), std::move(access));
  const auto cancel = [this, entry](const error_code& reason) {
    entry->end(reason);
    if (entry->unanswered == 0) unsent_.erase(entry);
  };
  entry->pending = new DelegatedPending{scheduler, request, entry->access.options.timeout, cancel};
  bytes_since_sending_ += Step::kHeadSize + entry->access.size();
  scheduler.loop().defer(*this);
  // A polled caller tends to start many accesses before it waits, and those can share a message.
  if (request.waiter == Request::Waiter::poller && bytes_since_sending_ < limits::max_header_size)
    scheduler.postpone(*this);
}

void TargetQueue::send_queued() {
  bytes_since_sending_ = 0;
  while (messages_.size() < kMostUnanswered && !unsent_.empty()) {
    std::string message = window_.head_for(rank_, Head::Kind::steps).encode();
    std::size_t answer_size = Head::kSize;
    const std::size_t steps_before = steps_.size();
    while (!unsent_.empty()) {
      Entry& entry = unsent_.front();
      if (entry.is_sent()) {
        sent_.splice(sent_.end(), unsent_, unsent_.begin());
      } else if (!add_step(entry, message, answer_size)) {
        break;
      }
    }
    if (steps_.size() == steps_before) break;
    messages_.push_back(steps_.size() - steps_before);
    window_.send(rank_, std::move(message));
  }
  drop_finished();
}

// False if the message, or its answer, has no room for another element.
bool TargetQueue::add_step(Entry& entry, std::string& message, std::size_t& answer_size) {
  const Update& update = entry.access.update;
  const std::size_t overhead = Step::kHeadSize + entry.access.expected.size();
  const std::size_t used = std::max(message.size(), answer_size) + overhead;
  if (used + update.type.size > limits::max_header_size) return false;
  const Operands operands = operands_of(entry.access, entry.cursor.position());
  const Extent run = entry.cursor.take(limits::max_header_size - used);
  const Step step{.update = update,
                  .offset = run.offset,
                  .size = static_cast<std::uint16_t>(run.size),
                  .input = {operands.input, update.has_input() ? run.size : 0},
                  .expected = entry.access.expected.as_span()};
  step.append_to(message);
  steps_.push_back({&entry, {operands.output, update.fetches ? run.size : 0}});
  answer_size += 1 + steps_.back().fetched.size();
  ++entry.unanswered;
  return true;
}

void TargetQueue::on_answers(Bytes body) {
  if (closed_by_ || messages_.empty()) return;
  protocol::WireReader in{body};
  for (std::size_t left = messages_.front(); left != 0; --left, steps_.pop_front()) {
    const auto [entry, fetched] = steps_.front();
    const std::optional<StepAnswer> answer = StepAnswer::decode(in, fetched.size());
    if (!answer) return close(window_.failure_of(rank_, Error::protocol_violation));
    if (answer->refusal != Refusal::none) entry->end(window_.failure_of(rank_, answer->refusal));
    if (entry->pending != nullptr)
      copy_bytes(fetched.data(), answer->fetched.data(), fetched.size());
    --entry->unanswered;
  }
  messages_.pop_front();
  send_queued();
}

void TargetQueue::drop_finished() {
  for (; !sent_.empty() && sent_.front().unanswered == 0; sent_.pop_front()) sent_.front().end({});
}

void TargetQueue::start_lock(const detail::PartLockDescriptor& lock, Request& request) {
  if (!admits(request)) return;
  window_.part(rank_).is_awaited = true;
  lock_mode_ = lock.mode;
  lock_ = new DelegatedPending{window_.engine(), request, lock.options.timeout,
                               [this](const error_code& reason) { give_up_lock(reason); }};
  send_lock();
}

void TargetQueue::send_lock() {
  is_lock_sent_ = static_cast<std::uint16_t>(lock_serial_ - answered_serial_) < kMostUnanswered;
  if (!is_lock_sent_) return;
  Head head = window_.head_for(rank_, Head::Kind::lock);
  head.detail = static_cast<std::uint8_t>(lock_mode_);
  head.serial = ++lock_serial_;
  window_.send(rank_, head.encode());
}

void TargetQueue::on_lock_answer(const Head& head) {
  answered_serial_ = head.serial;
  if (lock_ == nullptr) return;
  if (!is_lock_sent_) return send_lock();
  if (head.serial != lock_serial_) return;
  const Refusal refusal{head.detail};
  end_lock(refusal == Refusal::none ? error_code{} : window_.failure_of(rank_, refusal));
}

void TargetQueue::end_lock(const error_code& error) {
  window_.part(rank_).is_awaited = false;
  if (!error) window_.part(rank_).held = lock_mode_;
  std::exchange(lock_, nullptr)->complete(error);
}

// The owner may have granted the lock meanwhile.
void TargetQueue::give_up_lock(const error_code& error) {
  if (is_lock_sent_) window_.send(rank_, window_.head_for(rank_, Head::Kind::unlock).encode());
  end_lock(error);
}

collective::Reporter::Entry TargetQueue::entry() {
  return {{.kind = diagnosis::Operation::Kind::lock,
           .peer = kNobody,
           .tag = window_.group()[rank_].job_rank},
          lock_};
}

void TargetQueue::fail(const error_code& obstacle) {
  obstacle_ = obstacle;
  leave_list<DeferredTask>(*this);
  window_.engine().loop().defer(*this);
}

void TargetQueue::run_deferred() {
  if (const error_code obstacle = std::exchange(obstacle_, {})) {
    end_all(obstacle);
    region_path_.cancel_all(obstacle);
  }
  send_queued();
}

void TargetQueue::end_all(const error_code& error) {
  for (Entry& entry : sent_) entry.end(error);
  for (Entry& entry : unsent_) entry.end(error);
  if (lock_ != nullptr) give_up_lock(error);
}

void TargetQueue::close(const error_code& error) {
  closed_by_ = error;
  leave_list<PointToPoint>(*this);
  leave_list<DeferredTask>(*this);
  end_all(error);
  region_path_.close(error);
}

}  // namespace halyard::communicator::one_sided
