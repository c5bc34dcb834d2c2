#include "communicator/segment_collective.hpp"

#include <algorithm>
#include <utility>

namespace halyard::communicator {

SegmentCollective::SegmentCollective(CommunicatorState& communicator, Request& request,
                                     Timeout timeout, detail::Collective what,
                                     const AllocationRequest& own)
    : collective::PendingCollective{
          communicator.collectives(),
          request,
          timeout,
          {.rank = communicator.group().rank(), .size = communicator.group().size()},
          {.what = what}},
      communicator_{communicator},
      requests_(static_cast<std::size_t>(call().size), own) {
  gather(requests_);
}

void SegmentCollective::gather(MutableView records, std::size_t each) {
  call().pattern = collective::Pattern::allgather;
  call().bytes = each;
  call().outputs = collective::Partition::even(each, records.size());
  call().output = records.as_span().data();
  call().input = call().output + call().outputs.of(call().rank).offset;
  signature().root = static_cast<std::uint32_t>(round_);
}

template <class Action>
void SegmentCollective::report_on(Action action) {
  Report report;
  try {
    action(report);
  } catch (const system_error& error) {
    const std::string text =
        communicator().group().name(call().rank) + ": " + explained(error).message();
    report.failure = collective::FailureRecord{{explained(error.code(), text), call().rank}};
  }
  reports_.assign(static_cast<std::size_t>(call().size), report);
  gather(reports_);
}

error_code SegmentCollective::first_failure() const {
  for (const Report& report : reports_) {
    if (report.failure.value != 0) return report.failure.failure().error;
  }
  return {};
}

void SegmentCollective::open_segment(Report& report) {
  if (maker_ == kNobody || maker_ == call().rank) return;
  handle_ = reports_[static_cast<std::size_t>(maker_)].handle;
  if (!attempt([&] { segment_ = SharedSegment::open(handle_); })) return;
  report.inbox = inbox_.emplace().name();
  report.maker = maker_;
}

void SegmentCollective::pass_segment() {
  for (const Report& report : reports_) {
    if (report.maker == call().rank) SegmentInbox::send(report.inbox, segment_);
  }
}

bool SegmentCollective::on_call_done() {
  if (round_ == Round::first) {
    round_ = Round::requests;
    gather(requests_);
    return true;
  }
  if (round_ == Round::requests) {
    const std::optional<Segment> plan = on_requests();
    if (!plan) return false;
    maker_ = plan->maker;
    round_ = Round::handles;
    report_on([&](Report& report) {
      if (maker_ == call().rank) prepare(segment_ = SharedSegment::create(plan->size));
      report.handle = segment_.handle();
    });
    return true;
  }
  const auto has_inbox = [](const Report& report) { return report.maker != kNobody; };
  const bool is_last = round_ == Round::taken ||
                       (round_ == Round::results && std::ranges::none_of(reports_, has_inbox));
  if (const error_code error = first_failure(); error || is_last) {
    segment_.withdraw_offer();
    on_shared(error ? SharedSegment{} : std::move(segment_), error);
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

}  // namespace halyard::communicator
