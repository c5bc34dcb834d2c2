#include "collective/sharing.hpp"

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
    action();
    report.handle = segment_.handle();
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

bool Sharing::on_call_done() {
  if (round_ == Round::wishes) {
    const std::optional<Segment> plan = on_wishes(wishes_);
    if (!plan) return false;
    plan_ = *plan;
    round_ = Round::handles;
    report_on([&] {
      if (plan_.maker == call().rank) segment_ = SharedSegment::create(plan_.size);
    });
    return true;
  }
  if (const error_code trouble = first_trouble(); trouble || round_ == Round::results) {
    segment_.withdraw_offer();
    on_shared(trouble ? SharedSegment{} : std::move(segment_), trouble);
    return false;
  }
  round_ = Round::results;
  report_on([&] {
    if (plan_.maker == kNobody || plan_.maker == call().rank) return;
    segment_ = SharedSegment::open(reports_[static_cast<std::size_t>(plan_.maker)].handle);
  });
  return true;
}

}  // namespace halyard::collective
