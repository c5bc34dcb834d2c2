#include "collective/reporter.hpp"

#include <algorithm>
#include <halyard/collective/status.hpp>
#include <tuple>
#include <utility>

#include "core/explained.hpp"
#include "core/log.hpp"

namespace halyard::collective {
namespace {

using diagnosis::Operation;
using diagnosis::Report;

// Bounds the time of a beat. A communicator lists its newest operations first, and a thread blocks
// on one of those.
constexpr std::size_t kMostLookedAt = 1024;
constexpr std::size_t kLeastPerCommunicator = 4;

// A `sendrecv` is listed as its halves.
const Pending* whole_of(const Pending* operation) {
  return operation == nullptr ? nullptr : &operation->whole<Status>();
}

}  // namespace

diagnosis::CommunicatorId id_of(const job::Job& job, const job::Group& group) {
  const auto& [rank, mailboxes] = group[0];
  if (rank == 0 && mailboxes.tagged == job.peer_info(0).world.tagged) return diagnosis::kWorld;
  return (static_cast<std::uint64_t>(rank) << 32U) | mailboxes.tagged;
}

Reporter::Reporter(job::Job& job) : job_{job} {
  if (const error_code error = attempt([&] { page_.emplace(); }))
    log(LogLevel::warn, "halyard-info will not see this rank: ", error.message());
  scheduler_.loop().observe(*this);
  on_beat();
}

void Reporter::remove(Source& source) {
  on_end(&source, {});
  leave_list<Source>(source);
  if (!sources_.empty()) return;
  leave_list<Observer>(*this);
  page_.reset();
}

std::vector<Reporter::Listed> Reporter::list_operations(const Pending* subject) {
  std::vector<Listed> listed;
  std::vector<Entry> entries;
  for (Source& source : sources_) {
    entries.clear();
    const std::size_t room = kMostLookedAt - std::min(kMostLookedAt, listed.size());
    source.list_operations(entries, std::max(room, kLeastPerCommunicator));
    for (auto [operation, pending] : entries) {
      const job::Group& group = source.group();
      operation.communicator = id_of(job_, group);
      if (operation.peer >= group.size()) operation.peer = kNobody;
      if (operation.peer >= 0) operation.peer = group[operation.peer].job_rank;
      if (pending != nullptr && whole_of(pending)->blocks_a_thread())
        operation.flags |= Operation::kBlocks;
      const void* const key = pending != nullptr ? static_cast<void*>(pending) : &source;
      listed.push_back({operation, key, pending, &source});
    }
  }
  const auto is_subject = [&](const Listed& each) { return whole_of(each.pending) == subject; };
  if (subject != nullptr && std::ranges::any_of(listed, is_subject)) {
    for (Listed& each : listed) {
      each.operation.flags &= ~Operation::kBlocks;
      if (is_subject(each)) each.operation.flags |= Operation::kBlocks;
    }
  }
  std::ranges::stable_sort(listed, {}, [](const Listed& each) {
    return std::pair{!each.operation.has(Operation::kBlocks), each.operation.kind};
  });
  return listed;
}

Report Reporter::make_report(std::vector<Listed>& listed) {
  Report report{.head = {.job = job_.id(),
                         .time = Clock::now().time_since_epoch(),
                         .rank = job_.rank(),
                         .size = job_.size(),
                         .process = ::getpid()}};
  if (listed.size() > Report::kMostOperations) {
    listed.resize(Report::kMostOperations);
    report.head.flags |= Report::kHasMoreOperations;
  }
  for (const Listed& each : listed) {
    report.operations.emplace_back(each.operation).waited =
        waited_so_far(each.key, report.head.time);
    add_members(*each.source, each.operation.communicator, report);
  }

  std::vector<diagnosis::Unmatched> messages;
  for (Source& source : sources_) {
    messages.clear();
    source.list_unmatched(messages, Report::kMostUnmatched + 1);
    for (diagnosis::Unmatched message : messages) {
      if (message.source < 0 || message.source >= source.group().size()) continue;
      if (report.unmatched.size() == Report::kMostUnmatched) {
        report.head.flags |= Report::kHasMoreUnmatched;
        return report;
      }
      message.communicator = id_of(job_, source.group());
      message.source = source.group()[message.source].job_rank;
      report.unmatched.push_back(message);
      add_members(source, message.communicator, report);
    }
  }
  return report;
}

void Reporter::add_members(Source& source, diagnosis::CommunicatorId id, Report& report) {
  if (id == diagnosis::kWorld ||
      std::ranges::count(report.members, id, &diagnosis::Members::communicator) != 0)
    return;
  std::vector<diagnosis::Members>& ranges = source.members_;
  if (ranges.empty()) {
    std::vector<int> ranks(static_cast<std::size_t>(source.group().size()));
    for (int next = 0; int& rank : ranks) rank = source.group()[next++].job_rank;
    std::ranges::sort(ranks);
    for (const int rank : ranks) {
      if (ranges.empty() || ranges.back().last + 1 != rank) ranges.push_back({id, rank, rank});
      ranges.back().last = rank;
    }
  }
  if (report.members.size() + ranges.size() <= Report::kMostMembers)
    report.members.insert(report.members.end(), ranges.begin(), ranges.end());
}

diagnosis::Duration Reporter::waited_so_far(const void* key, diagnosis::Duration now) const {
  const auto found = std::ranges::find(keys_, key);
  if (found == keys_.end()) return {};
  return published_.operations[static_cast<std::size_t>(found - keys_.begin())].waited + now -
         beat_time_;
}

Report Reporter::look(const Pending* subject) {
  std::vector<Listed> listed = list_operations(subject);
  Report report = make_report(listed);
  // Two ranks that pass messages to and fro are each found waiting for the other.
  if (subject == nullptr && (has_moved_since_beat() || published_.has(Report::kHasMoved)))
    report.head.flags |= Report::kHasMoved;
  return report;
}

unsigned Reporter::successes() const {
  return scheduler_.loop().waits_ended() - scheduler_.timeouts();
}

bool Reporter::has_moved_since_beat() const {
  return has_succeeded_ || static_cast<int>(successes() - successes_) > 0;
}

void Reporter::on_beat() try {
  std::vector<Listed> listed = list_operations(nullptr);
  Report report = make_report(listed);
  std::vector<const void*> keys;
  keys.reserve(listed.size());
  for (const Listed& each : listed) {
    keys.push_back(each.key);
    if (each.pending != nullptr) each.pending->watch();
  }
  if (has_moved_since_beat()) report.head.flags |= Report::kHasMoved;
  successes_ = successes();
  has_succeeded_ = false;
  beat_time_ = report.head.time;
  published_ = std::move(report);
  keys_ = std::move(keys);
  publish();
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next beat tries again
}

// The rank may not poll again for long, and its page must not say that it still waits.
void Reporter::on_end(const void* operation, const error_code& error) {
  if (std::ranges::count(keys_, operation) == 0) return;
  for (std::size_t i = keys_.size(); i-- != 0;) {
    if (keys_[i] != operation) continue;
    keys_[i] = nullptr;
    published_.operations[i].flags |= Operation::kHasEnded;
    if (error) continue;
    keys_.erase(keys_.begin() + static_cast<std::ptrdiff_t>(i));
    published_.operations.erase(published_.operations.begin() + static_cast<std::ptrdiff_t>(i));
    published_.head.flags |= Report::kHasMoved;
    has_succeeded_ = true;
  }
  published_.head.time = Clock::now().time_since_epoch();
  publish();
}

void Reporter::publish() {
  if (page_ && !provenance_.is_inherited())
    std::ignore = attempt([&] { page_->write(published_); });
}

}  // namespace halyard::collective
