#include "collective/stall_detector.hpp"

#include <algorithm>
#include <utility>

#include "collective/failures.hpp"
#include "collective/sequencer.hpp"

namespace halyard::collective {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::nanoseconds kLongestPatience = 250ms;
constexpr std::chrono::nanoseconds kShortestPatience = 5ms;

// These limit the questions of all stalled calls together: their average interval, and a burst.
constexpr std::chrono::nanoseconds kTimePerQuestion = 5ms;
constexpr unsigned kLongestBurst = 32;

}  // namespace

StallDetector::StallDetector(JobResources& resources, const job::Group& group, Sequencer& sequencer)
    : resources_{resources},
      group_{group},
      sequencer_{sequencer},
      load_{resources.stall_load},
      timer_{[this] { on_timer(); }} {}

bool StallDetector::is_current() const { return moves_ == sequencer_.moves(); }

void StallDetector::start_watching(Timeout timeout) {
  if (!is_current()) {
    asked_last_ = late_ = lost_track_ = kNobody;
    set_stalled(false);
  }
  moves_ = sequencer_.moves();
  timeout_ = timeout;
  const std::chrono::nanoseconds longest =
      std::max(kLongestPatience, is_stalled_ ? load_.stalled_calls * kTimePerQuestion : 0ns);
  resources_.job->engine().poller().start_timer(
      timer_, std::clamp(timeout.duration() / 8, kShortestPatience, longest));
}

void StallDetector::stop() {
  timer_.stop_timer();
  set_stalled(false);
}

void StallDetector::set_stalled(bool is_stalled) {
  if (std::exchange(is_stalled_, is_stalled) != is_stalled)
    load_.stalled_calls += is_stalled ? 1 : -1;
}

bool StallDetector::may_ask_first_question() {
  const auto now = Clock::now();
  if (now - load_.burst_start >= kLongestPatience) {
    load_.burst_start = now;
    load_.burst = 0;
  }
  return ++load_.burst <= kLongestBurst;
}

void StallDetector::on_timer() {
  const int awaited = sequencer_.awaited();
  if (awaited == kNobody) return stop();
  const bool stood_still = is_current();
  const bool asks = stood_still && (is_stalled_ || may_ask_first_question());
  set_stalled(stood_still);
  start_watching(timeout_);
  if (!asks) return;
  if (awaited != lost_track_) {
    hops_ = 0;
    return ask(awaited);
  }
  sequencer_.fail(
      failure_by_skipped_call(group_, sequencer_.history().last().signature(), awaited));
}

void StallDetector::ask_about_the_past(int rank) {
  differed_ = rank;
  unanswered_.erase(rank);
  ask(rank);
}

void StallDetector::ask(int rank) {
  asked_last_ = rank;
  if (!unanswered_.insert(rank).second) {
    late_ = rank;
    return;
  }
  const History& history = sequencer_.history();
  send(rank, {.kind = Notice::Kind::question, .call = history.calls() - 1, .history = history});
}

int StallDetector::late_rank() const {
  if (is_current() && late_ != kNobody) return late_;
  return is_current() && asked_last_ != kNobody ? asked_last_ : sequencer_.awaited();
}

void StallDetector::on_notice(const Notice& notice, std::string_view /*body*/) {
  if (notice.kind == Notice::Kind::question) return on_question(notice);
  if (notice.kind == Notice::Kind::answer) return on_answer(notice);
  if (notice.kind == Notice::Kind::failure) sequencer_.fail(notice.failure_record.failure());
}

void StallDetector::on_question(const Notice& question) {
  const History& ours = sequencer_.history();
  if (const auto difference = ours.first_difference(question.history))
    sequencer_.fail(failure_by_difference(group_, *difference, question.from));
  if (const Failure failure = sequencer_.failure(); failure.error) {
    return send(question.from,
                {.kind = Notice::Kind::failure, .failure_record = FailureRecord{failure}});
  }
  int state = Notice::kPassed;
  if (question.call >= ours.calls()) {
    state = Notice::kNotStarted;
  } else if (!ours.find(question.call)) {
    state = Notice::kLostTrack;
  } else if (question.call + 1 == ours.calls() && sequencer_.awaited() != kNobody) {
    state = sequencer_.awaited();
  }
  send(question.from, question.answer(state));
}

void StallDetector::on_answer(const Notice& answer) {
  unanswered_.erase(answer.from);
  if (answer.call + 1 != sequencer_.history().calls()) return;
  if (answer.from == differed_)
    return sequencer_.fail(failure_by_earlier_call(group_, sequencer_.history(), differed_));
  if (answer.awaited == Notice::kLostTrack) lost_track_ = answer.from;
  if (answer.from != asked_last_) return;
  if (answer.from == late_) late_ = kNobody;
  if (answer.awaited == Notice::kNotStarted) late_ = answer.from;

  const int next = answer.awaited;
  const bool leads_on = next >= 0 && next < group_.size() && next != group_.rank();
  asked_last_ = kNobody;
  if (timeout_.limited() && leads_on && ++hops_ < group_.size()) ask(next);
}

}  // namespace halyard::collective
