#include "collective/inquiry.hpp"

#include <algorithm>

#include "collective/sequencer.hpp"
#include "core/text.hpp"

namespace halyard::collective {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::nanoseconds kLongestPatience = 250ms;
constexpr std::chrono::nanoseconds kShortestPatience = 5ms;

}  // namespace

Inquiry::Inquiry(Job& job, const Roster& roster, Sequencer& sequencer)
    : job_{job}, roster_{roster}, sequencer_{sequencer}, timer_{[this] { on_timer(); }} {}

bool Inquiry::is_current() const { return moves_ == sequencer_.moves(); }

void Inquiry::start_watching(Timeout timeout) {
  if (!is_current()) asked_last_ = late_ = lost_track_ = kNobody;
  moves_ = sequencer_.moves();
  timeout_ = timeout;
  job_.engine().loop().poller().start_timer(
      timer_, std::clamp(timeout.duration() / 8, kShortestPatience, kLongestPatience));
}

void Inquiry::on_timer() {
  const int awaited = sequencer_.awaited();
  if (awaited == kNobody) return;
  const bool stood_still = is_current();
  start_watching(timeout_);
  if (!stood_still) return;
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
