#include "collective/inquiry.hpp"

#include <atomic>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/log.hpp"
#include "diagnosis/analysis.hpp"

namespace halyard::collective {
namespace {

constexpr std::size_t kMostAsked = 16;
constexpr std::size_t kMostListed = 4;
// It leaves room in a `FailureRecord` for a collective's own words.
constexpr std::size_t kLongestDiagnosis = 860;
constexpr std::chrono::milliseconds kLeastTimeToAnswer{5};
// Many operations may time out together, and then share the answers.
constexpr std::chrono::milliseconds kFresh{10};
constexpr std::chrono::seconds kLongestKept{2};

// The texts of errors are never freed, and their number is bounded. Timeouts must leave room for
// the texts of other errors.
error_code timeout_with(const std::string& text) {
  constexpr std::size_t most_texts = 2048;
  static constinit std::array<std::atomic<std::size_t>, most_texts> known{};
  const std::size_t digest = std::hash<std::string>{}(text) | 1U;
  for (std::atomic<std::size_t>& place : known) {
    std::size_t found = place.load();
    if ((found == 0 && place.compare_exchange_strong(found, digest)) || found == digest)
      return explained(timed_out(), text);
  }
  return timed_out();
}

void add_lists(const diagnosis::Report& report, std::vector<std::string>& sentences) {
  const int rank = report.head.rank;
  if (!report.operations.empty())
    sentences.push_back(
        concat("Pending on rank ", rank, ": ", list_operations(report, kMostListed)));
  if (!report.unmatched.empty())
    sentences.push_back(
        concat("Unmatched on rank ", rank, ": ", list_unmatched(report, kMostListed)));
}

}  // namespace

Inquiry::Inquiry(job::Job& job, Notices& notices, Reporter& reporter)
    : job_{job}, notices_{notices}, reporter_{reporter} {
  notices_.add(*this);
}

void Inquiry::inquire(const Pending& operation) {
  std::erase_if(questions_, [oldest = Clock::now() - kLongestKept](const auto& entry) {
    return !entry.second.is_open && entry.second.time < oldest;
  });
  questions_left_ = kMostAsked;
  ask_awaited(reporter_.look(&operation));
}

std::vector<int> Inquiry::awaited_by(const diagnosis::Report& report) const {
  std::vector<int> ranks;
  for (const diagnosis::Operation* operation : waits_of(report)) {
    if (operation->peer >= 0) ranks.push_back(operation->peer);
    if (operation->peer != diagnosis::kAnyRank || std::cmp_greater(job_.size(), kMostAsked))
      continue;
    for (int rank = 0; rank < job_.size(); ++rank) {
      if (is_member(report, operation->communicator, rank)) ranks.push_back(rank);
    }
  }
  std::erase_if(
      ranks, [&](int rank) { return rank == job_.rank() || !job_.membership().is_present(rank); });
  return ranks;
}

void Inquiry::ask_awaited(const diagnosis::Report& report) {
  const Clock::time_point now = Clock::now();
  for (const int rank : awaited_by(report)) {
    const auto last = questions_.find(rank);
    const bool is_needless =
        last != questions_.end() && (last->second.is_open || now - last->second.time < kFresh);
    if (is_needless || questions_left_ == 0) continue;
    // A dial that found no descriptor would be the end of this rank.
    const job::ConnectionTable& connections = job_.connections();
    if (!connections.is_in_touch(rank) && connections.room_for_watching() <= 0) continue;
    --questions_left_;
    questions_[rank] = {now};
    notices_.send_in_job(rank, Notice::Kind::report_request);
  }
}

void Inquiry::on_job_notice(int sender, Notice::Kind kind, std::string_view body) {
  if (kind == Notice::Kind::report_request)
    return notices_.send_in_job(sender, Notice::Kind::report, reporter_.look().encode());
  if (kind != Notice::Kind::report) return;
  const auto question = questions_.find(sender);
  if (question == questions_.end() || !std::exchange(question->second.is_open, false)) return;
  auto report = diagnosis::Report::decode(body);
  if (!report || report->head.rank != sender || report->head.size != job_.size()) return;
  if (Clock::now() - question->second.time < kLongestKept) ask_awaited(*report);
  question->second.answer = std::move(report);
}

std::string Inquiry::diagnose(const Pending& operation) const {
  diagnosis::Sightings sightings;
  std::vector reports{&(sightings[job_.rank()].report = reporter_.look(&operation))};
  for (std::size_t next = 0; next < reports.size(); ++next) {
    for (const int rank : awaited_by(*reports[next])) {
      const auto found = questions_.find(rank);
      if (found == questions_.end() || sightings.contains(rank) || sightings.size() > kMostAsked)
        continue;
      const auto& [time, is_open, answer] = found->second;
      if (answer) reports.push_back(&(sightings[rank].report = *answer));
      if (is_open && Clock::now() - time >= kLeastTimeToAnswer)
        sightings[rank].state = diagnosis::State::unanswering;
    }
  }
  std::vector<std::string> sentences = diagnosis::diagnose(sightings, "late").findings;
  for (const diagnosis::Report* report : reports) add_lists(*report, sentences);
  std::string text = diagnosis::joined(sentences, ". ");
  if (text.size() > kLongestDiagnosis) text.replace(kLongestDiagnosis - 3, text.size(), "...");
  return text;
}

error_code Inquiry::explain_timeout(const Pending& operation) {
  const std::string found = diagnose(operation);
  if (found.empty()) return timed_out();
  if (std::string text = concat(kTimedOut, ": ", found); text != last_text_) {
    log(LogLevel::warn, "an operation has ", text);
    last_error_ = timeout_with(text);
    last_text_ = std::move(text);
  }
  return last_error_;
}

}  // namespace halyard::collective
