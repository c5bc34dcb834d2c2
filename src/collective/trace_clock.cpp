#include "collective/trace_clock.hpp"

#include <algorithm>
#include <utility>

#include "trace/recorder.hpp"

namespace halyard::collective {
namespace {

constexpr unsigned kFirstQuestions = 16;
constexpr unsigned kBeatsPerQuestion = 4;
constexpr std::int64_t kLongestTime = std::chrono::nanoseconds{std::chrono::years{100}}.count();

}  // namespace

TraceClock::TraceClock(job::Job& job, Notices& notices) : job_{job}, notices_{notices} {
  if (recorder_ == nullptr) return;
  notices_.add(*this);
  const int first_of_host = job_.peer_info(job_.rank()).node;
  // A worker in several jobs follows only one.
  if (first_of_host == 0 || std::exchange(recorder_->follows_a_clock(), true)) return;
  source_ = first_of_host == job_.rank() ? 0 : first_of_host;
  if (source_ == 0) job_.engine().loop().observe(*this);
  ask();
}

void TraceClock::on_notices_closed() {
  leave_list<Observer>(*this);
  if (source_ != kNobody) recorder_->follows_a_clock() = false;
}

void TraceClock::on_beat() {
  if (++beats_ % kBeatsPerQuestion == 0 && asked_at_ == 0) ask();
}

void TraceClock::ask() {
  asked_at_ = trace::now();
  send(source_, Notice::Kind::clock_request, recorder_->shift());
}

void TraceClock::send(int rank, Notice::Kind kind, std::int64_t value) {
  if (job_.membership().is_present(rank))
    notices_.send_in_job(rank, kind, view_of(value).as_string());
}

void TraceClock::on_job_notice(int sender, Notice::Kind kind, std::string_view body) {
  std::int64_t value = 0;
  if (body.size() != sizeof value) return;
  copy_bytes(&value, body.data(), sizeof value);
  if (value < -kLongestTime || value > kLongestTime) return;
  const bool is_neighbour = job_.connections().is_neighbour(sender);
  if (kind == Notice::Kind::clock && sender == source_ && asked_at_ != 0) {
    if (!is_neighbour) return on_time(value);
    recorder_->set_shift(value);
    return ask();
  }
  if (kind != Notice::Kind::clock_request) return;
  if (!is_neighbour) return send(sender, Notice::Kind::clock, trace::now() + recorder_->shift());
  if (value != recorder_->shift()) return send(sender, Notice::Kind::clock, recorder_->shift());
  followers_.insert(sender);
}

// Rank 0 read its clock between the question and now. The least change that makes this so never
// harms a clock that is right, however late the answer is.
void TraceClock::on_time(std::int64_t theirs) {
  const std::int64_t shift =
      std::clamp(recorder_->shift(), theirs - trace::now(), theirs - std::exchange(asked_at_, 0));
  if (shift != recorder_->shift()) {
    recorder_->set_shift(shift);
    for (const int rank : std::exchange(followers_, {})) send(rank, Notice::Kind::clock, shift);
  }
  if (++answers_ < kFirstQuestions) ask();
}

}  // namespace halyard::collective
