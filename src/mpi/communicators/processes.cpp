#include "mpi/communicators/processes.hpp"

#include <map>
#include <mutex>

#include "communicator/mpi_support.hpp"
#include "mpi/world.hpp"

namespace halyard::mpi {
namespace {

int number_of_process(const communicator::ProcessId& process) {
  if (process.job == home_place()->processes.front().job && process.rank < world.size)
    return process.rank;
  static std::mutex mutex;
  static auto& foreign = *new std::map<communicator::ProcessId, int>;
  const std::scoped_lock lock{mutex};
  return foreign.emplace(process, world.size + static_cast<int>(foreign.size())).first->second;
}

}  // namespace

communicator::SharedPlace& home_place() {
  static auto& place = *new communicator::SharedPlace;
  return place;
}

std::vector<int> processes_in(const Communicator& native, const communicator::MeetingPlace& place) {
  std::vector<int> ranks = communicator::job_ranks_of(native);
  for (int& rank : ranks) rank = number_of_process(place.processes[static_cast<std::size_t>(rank)]);
  return ranks;
}

}  // namespace halyard::mpi
