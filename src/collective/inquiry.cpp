#include "collective/inquiry.hpp"

#include <algorithm>
#include <utility>

#include "collective/sequencer.hpp"
#include "core/text.hpp"

namespace halyard::collective {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::nanoseconds kLongestPatience = 250ms;
constexpr std::chrono::nanoseconds kShortestPatience = 5ms;

// However many calls stand still, the job asks about once in this time, and a few at once.
constexpr std::chrono::nanoseconds kTimePerQuestion = 5ms;
constexpr unsigned kLongestBurst = 32;

}  // namespace

Inquiry::Inquiry(Job& job, const Roster& roster, Sequencer& sequencer, Load& load)
    : job_{job}, roster_{roster}, sequencer_{sequencer}, load_{load}, timer_{[this] {
        on_timer();
      }} {}

bool Inquiry::is_current() const { return moves_ == sequencer_.moves(); }

void Inquiry::start_watching(Timeout timeout) {
  if (!is_current()) {
    asked_last_ = late_ = lost_track_ = kNobody;
    set_stalled(false);
  }
  moves_ = sequencer_.moves();
  timeout_ = timeout;
  const std::chrono::nanoseconds longest =
      std::max(kLongestPatience, is_stalled_ ? load_.stalled_calls * kTimePerQuestion : 0ns);
  job_.engine().loop().poller().start_timer(
      timer_, std::clamp(timeout.duration() / 8, kShortestPatience, longest));
}

void Inquiry::stop() {
  timer_.stop_timer();
  set_stalled(false);
}

void Inquiry::set_stalled(bool is_stalled) {
  if (std::exchange(is_stalled_, is_stalled) != is_stalled)
    load_.stalled_calls += is_stalled ? 1 : -1;
}

bool Inquiry::may_ask_first_question() {
  const auto now = messaging::Clock::now();
  if (now - load_.burst_start >= kLongestPatience) {
    load_.burst_start = now;
    load_.burst = 0;
  }
  return ++load_.burst <= kLongestBurst;
}

void Inquiry::on_timer() {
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
  const Seal& seal = sequencer_.history().last();
  sequencer_.fail(
      {explained(Error::collective_mismatch,
                 concat(roster_.name(roster_.rank()), " called ", describe(seal.signature),
                        ", but ", roster_.name(awaited), " went on without it")),
       awaited});
}

void Inquiry::ask_about_the_past(int rank) {
  differed_ = rank;
  unanswered_.erase(rank);
  ask(rank);
}

void Inquiry::ask(int rank) {
  asked_last_ = rank;
  if (!unanswered_.insert(rank).second) {
    late_ = rank;
    return;
  }
  const History& history = sequencer_.history();
  send(rank, {.kind = Notice::Kind::question, .call = history.calls() - 1, .history = history});
}

int Inquiry::late_rank() const {
  if (is_current() && late_ != kNobody) return late_;
  return is_current() && asked_last_ != kNobody ? asked_last_ : sequencer_.awaited();
}

void Inquiry::on_notice(const Notice& notice) {
  if (notice.from < 0 || notice.from >= roster_.size()) return;
  if (notice.kind == Notice::Kind::question) return on_question(notice);
  if (notice.kind == Notice::Kind::answer) return on_answer(notice);
  sequencer_.fail(notice.verdict.failure());
}

void Inquiry::on_question(const Notice& question) {
  const History& ours = sequencer_.history();
  if (const std::optional<std::uint64_t> call = ours.first_difference(question.history)) {
    sequencer_.fail({explained(Error::collective_mismatch,
                               describe_mismatch(*call, roster_.rank(), *ours.find(*call),
                                                 question.from, *question.history.find(*call))),
                     question.from});
  }
  if (const Failure failure = sequencer_.failure(); failure.error) {
    return send(question.from, {.kind = Notice::Kind::verdict, .verdict = Verdict{failure}});
  }
  int state = Notice::kPassed;
  if (question.call >= ours.calls()) {
    state = Notice::kNotStarted;
  } else if (ours.find(question.call) == nullptr) {
    state = Notice::kLostTrack;
  } else if (question.call + 1 == ours.calls() && sequencer_.awaited() != kNobody) {
    state = sequencer_.awaited();
  }
  send(question.from, question.answer(state));
}

void Inquiry::on_answer(const Notice& answer) {
  unanswered_.erase(answer.from);
  if (answer.call + 1 != sequencer_.history().calls()) return;
  if (answer.from == differed_) return sequencer_.fail_for_the_past(differed_);
  if (answer.awaited == Notice::kLostTrack) lost_track_ = answer.from;
  if (answer.from != asked_last_) return;
  if (answer.from == late_) late_ = kNobody;
  if (answer.awaited == Notice::kNotStarted) late_ = answer.from;

  const int next = answer.awaited;
  const bool leads_on = next >= 0 && next < roster_.size() && next != roster_.rank();
  asked_last_ = kNobody;
  if (timeout_.limited() && leads_on && ++hops_ < roster_.size()) ask(next);
}

void Inquiry::spread(const Failure& failure) {
  const Notice notice{.kind = Notice::Kind::verdict, .verdict = Verdict{failure}};
  for (int rank = 0; rank < roster_.size(); ++rank) {
    const bool shares_ring = roster_.cluster_of(rank) == roster_.cluster_of(roster_.rank());
    if (!shares_ring && job_.mesh().is_in_touch(roster_[rank].job_rank)) send(rank, notice);
  }
}

void Inquiry::send(int rank, Notice notice) {
  notice.to = rank;
  notice.from = roster_.rank();
  notice.to_group = roster_[rank].mailboxes.tagged;
  notice.from_group = roster_[roster_.rank()].mailboxes.tagged;
  job_.notices().send(roster_[rank].job_rank, notice);
}

}  // namespace halyard::collective
