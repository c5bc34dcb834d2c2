#pragma once

#include <functional>
#include <halyard/collective/communicator.hpp>
#include <memory>

#include "communicator/form_among.hpp"
#include "communicator/group_offer.hpp"

// Makes one communicator of two groups, of which only the leaders can talk to each other.

namespace halyard::communicator {

/// Where any ranks of a job can meet, unseen by the program's receives.
struct MeetingPlace {
  /// Its ranks are the job's.
  Communicator all;
  std::vector<ProcessId> processes;
};

using SharedPlace = std::shared_ptr<const MeetingPlace>;

/// For the first job of its processes. `all` must serve nothing else.
HALYARD_API SharedPlace first_meeting_place(Communicator all);

struct Side {
  Communicator local;
  /// That of the job of `local`.
  SharedPlace place;
  int leader = 0;
  /// Only the leader calls it. If it throws, the whole group fails.
  std::function<Swap()> reach_other_leader;
};

struct Bridge {
  /// One group's ranks in their order, and then the other's.
  Communicator both;
  SharedPlace place;
  bool is_own_group_first = false;
  /// The same on all ranks, and random.
  std::uint64_t nonce = 0;
};

/// A collective of both groups. They form a new job, unless their communicators are of one, or
/// all their processes have `home`, this process's first job, as theirs.
HALYARD_API Bridge bridge(const Side& side, const SharedPlace& home);

}  // namespace halyard::communicator
