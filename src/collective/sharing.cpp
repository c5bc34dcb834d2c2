#include "collective/sharing.hpp"

#include <algorithm>
#include <utility>

namespace halyard::collective {

Sharing::Sharing(Group& group, detail::Completion& completion, Timeout timeout,
                 detail::Collective what, const Wish& own)
    : PendingCollective{group.collectives(),
                        completion,
                        timeout,
                        {.rank = group.roster().rank(), .size = group.roster().size()},
                        {.what = what}},
      group_{group},
      wishes_(static_cast<std::size_t>(call().size), own) {
  gather(wishes_);
}

template <class Record>
void Sharing::gather(std::vector<Record>& records) {
  call().pattern = Pattern::allgather;
  call().bytes = sizeof(Record);
  call().outputs = Layout::even(sizeof(Record), records.size() * sizeof(Record));
  call().output = MutableView{records}.as_span().data();
  call().input = call().output + call().outputs.of(call().rank).offset;
  signature().root = static_cast<std::uint32_t>(round_);
}

template <class Action>
void Sharing::report_on(Action action) {
  Report report;
  try {
    action(report);
  } catch (const system_error& error) {
    const std::string text = group().roster().name(call().rank) + ": " + explained(error).message();
    report.trouble = Verdict{{explained(error.code(), text), call().rank}};
  }
  reports_.assign(static_cast<std::size_t>(call().size), report);
  gather(reports_);
}

error_code Sharing::first_trouble() const {
  for (const Report& report : reports_) {
    if (report.trouble.value != 0) return report.trouble.failure().error;
  }
  return {};
}

void Sharing::open_segment(Report& report) {
  if (plan_.maker == kNobody || plan_.maker == call().rank) return;
  handle_ = reports_[static_cast<std::size_t>(plan_.maker)].handle;
  if (!attempt([&] { segment_ = SharedSegment::open(handle_); })) return;
  report.inbox = inbox_.emplace().name();
  report.maker = plan_.maker;
}

void Sharing::pass_segment() {
  for (const Report& report : reports_) {
    if (report.maker == call().rank) SegmentInbox::send(report.inbox, segment_);
  }
}

bool Sharing::on_call_done() {
  if (round_ == Round::wishes) {
    const std::optional<Segment> plan = on_wishes(wishes_);
    if (!plan) return false;
    plan_ = *plan;
    round_ = Round::handles;
    report_on([&](Report& report) {
      if (plan_.maker == call().rank) segment_ = SharedSegment::create(plan_.size);
      report.handle = segment_.handle();
    });
    return true;
  }
  const auto has_inbox = [](const Report& report) { return report.maker != kNobody; };
  const bool is_last = round_ == Round::taken ||
                       (round_ == Round::results && std::ranges::none_of(reports_, has_inbox));
  if (const error_code trouble = first_trouble(); trouble || is_last) {
    segment_.withdraw_offer();
    on_shared(trouble ? SharedSegment{} : std::move(segment_), trouble);
    return false;
  }
  if (round_ == Round::handles) {
    round_ = Round::results;
    report_on([&](Report& report) { open_segment(report); });
  } else if (round_ == Round::results) {
    round_ = Round::passed;
    report_on([&](Report& /*report*/) { pass_segment(); });
  } else {
    round_ = Round::taken;
    report_on([&](Report& /*report*/) {
      if (inbox_) segment_ = inbox_->take(handle_);
    });
  }
  return true;
}

}  // namespace halyard::collective
