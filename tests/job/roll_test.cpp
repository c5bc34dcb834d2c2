// Who rank 0 admits to a meeting.

#include "bootstrap/roll.hpp"

#include "support/catch.hpp"

namespace test {
namespace {

using halyard::bootstrap::Roll;
using Tickets = std::vector<halyard::bootstrap::Ticket>;

constexpr halyard::bootstrap::Deadline kMeetingsStart{};
constexpr auto kMuchLater = kMeetingsStart + std::chrono::minutes{1};

Tickets refused_by(Roll& roll, halyard::bootstrap::Deadline now) {
  Tickets tickets;
  for (const Roll::Refusal& refusal : roll.take_refusals(now)) tickets.push_back(refusal.ticket);
  return tickets;
}

TEST_CASE("A rank that has started again is admitted although its departure is reported late") {
  Roll roll{{}, 2};
  roll.note({.arrivals = {{10, {.rank = 1, .process = 7}}, {11, {.rank = 1, .process = 8}}}},
            kMeetingsStart);
  CHECK(refused_by(roll, kMeetingsStart).empty());
  CHECK(!roll.is_complete(kMeetingsStart, true));
  roll.note({.departures = {10}}, kMeetingsStart);
  CHECK(refused_by(roll, kMuchLater).empty());
  CHECK(roll.is_complete(kMeetingsStart, true));
  roll.note({.departures = {11}}, kMeetingsStart);
  CHECK(roll.missing() == "rank 1");
}

TEST_CASE("A process that calls again is never refused as its own duplicate") {
  Roll roll{{}, 2};
  roll.note({.arrivals = {{10, {.rank = 1, .process = 7}}, {11, {.rank = 1, .process = 7}}}},
            kMeetingsStart);
  CHECK(refused_by(roll, kMuchLater).empty());
  CHECK(!roll.is_complete(kMuchLater, true));
  roll.note({.departures = {10}}, kMuchLater);
  CHECK(roll.is_complete(kMuchLater, true));
}

TEST_CASE("A second process with the same rank is refused if the first stays") {
  Roll roll{{}, 2};
  roll.note({.arrivals = {{10, {.rank = 1, .process = 7}}, {11, {.rank = 1, .process = 8}}}},
            kMeetingsStart);
  CHECK(refused_by(roll, kMuchLater) == Tickets{11});
  CHECK(!roll.is_complete(kMuchLater, true));
  roll.note({.departures = {11}}, kMuchLater);
  CHECK(roll.is_complete(kMuchLater, true));
}

TEST_CASE("One rank of a later attempt replaces all that its agent has left over") {
  Roll roll{{0, 0, 0}, 5};
  roll.note({.arrivals = {{10, {1, 0, 0}}, {20, {2, 1, 0}}, {30, {3, 1, 0}}, {41, {4, 1, 1}}}},
            kMeetingsStart);
  CHECK(refused_by(roll, kMeetingsStart) == Tickets{20, 30});
  CHECK(roll.missing() == "rank 2 and 1 more");
  roll.note(
      {.arrivals = {{21, {2, 1, 1}}, {32, {3, 1, 0}}, {31, {3, 1, 1}}}, .departures = {20, 30, 32}},
      kMeetingsStart);
  CHECK(refused_by(roll, kMeetingsStart) == Tickets{32});
  // The counts of restarts differ, so there may be more successors.
  CHECK(!roll.is_complete(kMeetingsStart, true));
  CHECK(roll.is_complete(kMeetingsStart, false));
  CHECK(roll.is_complete(kMuchLater, true));
  CHECK(!roll.is_superseded());
  roll.note({.arrivals = {{11, {1, 0, 1}}}}, kMuchLater);
  CHECK(roll.is_superseded());
}

}  // namespace
}  // namespace test
