// The diagnosis of a job from its ranks' reports, and the forms in which those are kept.
#include "diagnosis/analysis.hpp"

#include <sys/stat.h>

#include <random>

#include "diagnosis/status_page.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

using namespace std::chrono_literals;
using namespace halyard::diagnosis;
using Kind = Operation::Kind;
using Cycles = std::vector<std::vector<int>>;
using Findings = std::vector<std::string>;

Operation receive_from(int peer, int tag = 7) {
  return {.kind = Kind::receive, .flags = Operation::kBlocks, .peer = peer, .tag = tag};
}

Operation allreduce_awaiting(int peer, CommunicatorId communicator = kWorld) {
  return {.kind = Kind::collective,
          .flags = Operation::kBlocks | Operation::kNeedsAll,
          .peer = peer,
          .communicator = communicator,
          .number = 1204,
          .name = {"allreduce"}};
}

/// Each rank has the operations at its place.
Sightings job_of(const std::vector<std::vector<Operation>>& ranks, int size = 0) {
  Sightings sightings;
  for (int rank = 0; const auto& operations : ranks) {
    sightings[rank].report = {
        .head = {.rank = rank, .size = std::max(size, static_cast<int>(ranks.size()))},
        .operations = operations};
    ++rank;
  }
  return sightings;
}

Diagnosis of(const Sightings& sightings) { return diagnose(sightings, "elsewhere"); }

TEST_CASE("A diagnosis follows a collective to the rank that has not come") {
  std::vector<std::vector<Operation>> ranks;
  for (const int awaited : {1, 2, 5, 0, 5, 0, 7, 3}) ranks.push_back({allreduce_awaiting(awaited)});
  Sightings job = job_of(ranks);
  job[5] = {.state = State::silent, .silence = 40'300ms};
  const Diagnosis found = of(job);
  CHECK(found.findings == Findings{"rank 5 has not polled for 40 s; ranks 0-4, 6 and 7 wait for it "
                                   "in allreduce 1,204"});
  CHECK((found.suspects == Ranks{5} && found.groups.size() == 2 && found.cycles.empty()));

  job[7] = {.state = State::stopped, .silence = 3min};
  job[6].report.operations = {allreduce_awaiting(5)};
  CHECK(of(job).findings ==
        Findings{"rank 5 has not polled for 40 s; rank 7 is stopped, and has not "
                 "polled for 3 min; ranks 0-4 and 6 wait for them in allreduce 1,204"});
}

TEST_CASE("A diagnosis finds each cycle and who waits behind it") {
  const Diagnosis found = of(job_of({{receive_from(2)},
                                     {receive_from(0)},
                                     {receive_from(1)},
                                     {receive_from(1, 9)},
                                     {receive_from(4)},
                                     {}}));
  CHECK(found.cycles == Cycles{{0, 2, 1}, {4}});
  CHECK(found.suspects == Ranks{0, 1, 2, 4});
  REQUIRE(found.findings.size() == 2);
  CHECK(found.findings[0].starts_with("ranks 0-2 wait for each other: rank 0 waits for rank 2 in"));
  CHECK(found.findings[0].ends_with("; rank 3 waits for rank 1 in a receive of tag 9"));
  CHECK(found.findings[1].starts_with("rank 4 waits for itself"));
}

TEST_CASE("Collectives in different orders on two communicators are a cycle") {
  Sightings job = job_of({{allreduce_awaiting(1, 5)}, {allreduce_awaiting(0)}});
  job[0].report.members = {{5, 0, 1}};
  const Diagnosis found = of(job);
  CHECK(found.cycles == Cycles{{0, 1}});
  CHECK(contains(found.findings.at(0), "allreduce 1,204 on communicator 0.5 (ranks 0 and 1)"));
}

TEST_CASE("Ranks that exchange data are no cycle") {
  CHECK(of(job_of({{allreduce_awaiting(1)}, {allreduce_awaiting(0)}})).findings.empty());

  Sightings job = job_of({{receive_from(1)}, {receive_from(0)}});
  SECTION("while a payload moves") { job[0].report.operations[0].flags |= Operation::kMoves; }
  SECTION("while they get on") { job[0].report.head.flags = Report::kHasMoved; }
  SECTION("with a receive posted long before") {
    job[0].report.head.flags = Report::kHasMoved;
    job[0].report.operations[0] = {.kind = Kind::receive, .peer = 1, .waited = 1h};
  }
  CHECK(of(job).cycles.empty());
}

TEST_CASE("A receive from any rank is in a cycle only if no rank can send") {
  const std::vector<std::vector<Operation>> ranks{{receive_from(kAnyRank)}, {receive_from(0)}};
  CHECK(of(job_of(ranks)).cycles == Cycles{{0, 1}});
  CHECK(of(job_of(ranks, 3)).cycles.empty());
  Sightings job = job_of(ranks, 3);
  job[2] = {.state = State::silent, .silence = 2s};
  CHECK((of(job).cycles.empty() && of(job).suspects == Ranks{2}));

  job[0].report.operations[0].communicator = 5;
  job[0].report.members = {{5, 0, 1}};
  CHECK(of(job).cycles == Cycles{{0, 1}});
}

TEST_CASE("A long chain of waits gives a short diagnosis that names an unseen rank") {
  std::vector<std::vector<Operation>> ranks(200);
  for (int next = 0; auto& operations : ranks) operations = {receive_from(++next)};
  const Diagnosis found = of(job_of(ranks, 300));
  CHECK(found.suspects == Ranks{200});
  CHECK(found.findings.at(0).starts_with(
      "rank 200 is elsewhere; rank 199 waits for it in a receive"));
  CHECK(found.findings.at(0).ends_with("; ranks 0-193 wait as well"));
}

TEST_CASE("Any jumble of reports gets a diagnosis whose cycles are real") {
  std::mt19937 random{GENERATE(1U, 2U, 3U)};
  const auto below = [&](unsigned end) { return static_cast<std::uint32_t>(random() % end); };
  for (int episode = 0; episode < 1000; ++episode) {
    std::vector<std::vector<Operation>> ranks(1 + below(6));
    for (auto& operations : ranks) {
      for (std::uint32_t left = below(3); left != 0; --left)
        operations.push_back({.kind = static_cast<Kind>(below(6)),
                              .flags = below(16),
                              .peer = static_cast<int>(below(8)) - 2,
                              .communicator = below(2)});
    }
    Sightings job = job_of(ranks, 6);
    if (below(2) == 0) job[0].state = State::silent;
    const Diagnosis found = of(job);
    std::map<int, State> states;
    for (const auto& group : found.groups) {
      for (const int rank : group.ranks) REQUIRE(states.emplace(rank, group.state).second);
    }
    REQUIRE(states.size() == job.size());
    for (const auto& cycle : found.cycles) {
      for (const int rank : cycle) REQUIRE(states.at(rank) == State::waiting);
    }
  }
}

TEST_CASE("A report with a wrong count or rank or name is refused") {
  Report report = job_of({{allreduce_awaiting(1)}, {}})[0].report;
  report.unmatched = {{.bytes = 8, .source = 1, .tag = 3}};
  const std::string bytes = report.encode();
  CHECK(Report::decode(bytes).value_or(Report{}).encode() == bytes);
  for (std::size_t size = 0; size < bytes.size(); ++size)
    REQUIRE(!Report::decode(bytes.substr(0, size)));
  SECTION("a peer") { report.operations[0].peer = 2; }
  SECTION("a source") { report.unmatched[0].source = -1; }
  SECTION("a name") { report.operations[0].name[2] = '\x1b'; }
  SECTION("a count") { report.operations.resize(Report::kMostOperations + 1); }
  CHECK(!Report::decode(report.encode()));
}

TEST_CASE("A status page is private and gives the report before one that is half written") {
  StatusPage page;
  struct stat status{};
  REQUIRE((::fstat(page.descriptor(), &status) == 0 && (status.st_mode & 0077U) == 0));
  const auto copy = [&] {
    std::string bytes(StatusPage::kSize, '\0');
    REQUIRE(::pread(page.descriptor(), bytes.data(), bytes.size(), 0) == std::ssize(bytes));
    return bytes;
  };
  CHECK(!StatusPage::read(copy()));
  Report report = job_of({{receive_from(0)}})[0].report;
  for (int tag = 1; tag <= 5; ++tag) {
    std::string torn = copy();
    report.operations[0].tag = tag;
    page.write(report);
    const std::string whole = copy();
    for (std::size_t i = 0; tag > 1 && i < torn.size(); ++i) {
      if (torn[i] == whole[i]) continue;
      REQUIRE(StatusPage::read(torn).value_or(Report{}).operations.at(0).tag == tag - 1);
      torn[i] = whole[i];
    }
    CHECK(StatusPage::read(whole).value_or(Report{}).operations.at(0).tag == tag);
  }
}

}  // namespace
}  // namespace test
