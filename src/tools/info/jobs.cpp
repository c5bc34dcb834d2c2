#include "tools/info/jobs.hpp"

#include <algorithm>
#include <iomanip>
#include <nlohmann/json.hpp>

namespace halyard::info {
namespace {

using diagnosis::Diagnosis;
using diagnosis::Operation;
using diagnosis::Report;
using Json = nlohmann::ordered_json;

constexpr std::string_view kUnseen = "on another host, or gone";
constexpr std::size_t kMostListed = 8;

// In the order of their enumerations.
constexpr std::array kStates{"waiting", "running", "idle", "silent", "stopped"};
constexpr std::array kKinds{"collective", "agreement", "receive", "probe", "send", "lock"};

std::string name_job(std::uint64_t id) {
  return concat(std::hex, std::setw(16), std::setfill('0'), id);
}

diagnosis::Duration longest_wait(const Report& report) {
  diagnosis::Duration longest{};
  for (const Operation* operation : waits_of(report))
    longest = std::max(longest, operation->waited);
  return longest;
}

// Ranks whose lists are the same share a line.
std::string lists_of(const SeenJob& job, const diagnosis::Ranks& ranks, std::string_view title,
                     std::string (*list)(const Report&, std::size_t)) {
  std::map<std::string, diagnosis::Ranks> alike;
  for (const int rank : ranks) alike[list(job.sightings.at(rank).report, kMostListed)].insert(rank);
  std::string text;
  for (const auto& [items, owners] : alike) {
    if (items.empty()) continue;
    text += concat("    ", title, owners == ranks ? "" : " on " + diagnosis::name_ranks(owners),
                   ": ", items, '\n');
  }
  return text;
}

std::string group_as_text(const SeenJob& job, const Diagnosis::Group& group) {
  std::string text = "  " + group.text;
  diagnosis::Duration least = diagnosis::Duration::max();
  for (const int rank : group.ranks)
    least = std::min(least, longest_wait(job.sightings.at(rank).report));
  if (group.state == diagnosis::State::waiting && least >= std::chrono::seconds{1})
    text += ", for " + diagnosis::name_time(least);
  return concat(text, '\n', lists_of(job, group.ranks, "pending", diagnosis::list_operations),
                lists_of(job, group.ranks, "unmatched", diagnosis::list_unmatched));
}

std::string job_as_text(std::uint64_t id, const SeenJob& job) {
  const Diagnosis found = diagnose(job.sightings, kUnseen);
  std::string text = concat("Job ", name_job(id), ", with ", job.sightings.size(), " of its ",
                            job.size, " ranks on this host\n");
  for (const Diagnosis::Group& group : found.groups) text += group_as_text(job, group);
  text += "Diagnosis\n";
  for (const std::string& finding : found.findings) text += concat("  ", finding, '\n');
  if (found.findings.empty()) text += "  No rank is known to hold up another.\n";
  for (const int rank : found.suspects) {
    if (job.processes.contains(rank))
      text += concat("  Suspect: rank ", rank, ", process ", job.processes.at(rank), '\n');
  }
  return text;
}

double in_seconds(diagnosis::Duration time) { return std::chrono::duration<double>{time}.count(); }

Json operation_as_json(const Operation& operation, const Report& report) {
  Json json{{"kind", kKinds.at(static_cast<std::size_t>(operation.kind))},
            {"communicator", diagnosis::name_communicator(operation.communicator)},
            {"peer", nullptr},
            {"bytes", operation.bytes},
            {"blocks", operation.has(Operation::kBlocks)},
            {"waited_seconds", in_seconds(operation.waited)},
            {"text", describe(operation, report)}};
  if (operation.peer >= 0) json["peer"] = operation.peer;
  if (operation.peer == diagnosis::kAnyRank) json["peer"] = "any";
  if (operation.kind == Operation::Kind::collective) {
    json["name"] = operation.name.data();
    json["number"] = operation.number;
  } else if (operation.kind != Operation::Kind::agreement &&
             operation.kind != Operation::Kind::lock) {
    json["tag"] = operation.tag == diagnosis::kAnyTag ? Json("any") : Json(operation.tag);
  }
  return json;
}

Json rank_as_json(const SeenJob& job, int rank, const Diagnosis::Group& group) {
  const diagnosis::Sighting& sighting = job.sightings.at(rank);
  Json json{{"rank", rank},
            {"process", job.processes.at(rank)},
            {"state", kStates.at(static_cast<std::size_t>(group.state))},
            {"seconds_since_poll", in_seconds(sighting.silence)},
            {"waits_for", group.awaited},
            {"pending", Json::array()},
            {"unmatched", Json::array()}};
  for (const Operation& operation : sighting.report.operations)
    json["pending"].push_back(operation_as_json(operation, sighting.report));
  for (const diagnosis::Unmatched& message : sighting.report.unmatched) {
    json["unmatched"].push_back(
        {{"communicator", diagnosis::name_communicator(message.communicator)},
         {"source", message.source},
         {"tag", message.tag},
         {"bytes", message.bytes}});
  }
  return json;
}

Json job_as_json(std::uint64_t id, const SeenJob& job) {
  const Diagnosis found = diagnose(job.sightings, kUnseen);
  Json json{{"id", name_job(id)},         {"size", job.size},       {"findings", found.findings},
            {"suspects", found.suspects}, {"cycles", found.cycles}, {"groups", Json::array()},
            {"ranks", Json::array()}};
  std::map<int, Json> ranks;
  for (const Diagnosis::Group& group : found.groups) {
    json["groups"].push_back({{"ranks", group.ranks}, {"text", group.text}});
    for (const int rank : group.ranks) ranks[rank] = rank_as_json(job, rank, group);
  }
  for (auto& [rank, each] : ranks) json["ranks"].push_back(std::move(each));
  return json;
}

}  // namespace

std::string jobs_as_text(const std::map<std::uint64_t, SeenJob>& jobs) {
  std::vector<std::string> texts;
  texts.reserve(jobs.size());
  for (const auto& [id, job] : jobs) texts.push_back(job_as_text(id, job));
  return jobs.empty() ? "No rank of this user runs on this host.\n"
                      : diagnosis::joined(texts, "\n");
}

std::string jobs_as_json(const std::map<std::uint64_t, SeenJob>& jobs) {
  Json all{{"jobs", Json::array()}};
  for (const auto& [id, job] : jobs) all["jobs"].push_back(job_as_json(id, job));
  return all.dump(2) + '\n';
}

}  // namespace halyard::info
