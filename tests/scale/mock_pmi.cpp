#include "scale/mock_pmi.hpp"

#include <poll.h>

#include <algorithm>
#include <vector>

#include "bootstrap/pmi_line.hpp"
#include "scale/board.hpp"

namespace simulation {
namespace {

using halyard::bootstrap::pmi_field;

void reply(int socket, const std::string& line) {
  [[maybe_unused]] const ssize_t written = ::write(socket, (line + '\n').data(), line.size() + 1);
}

std::string answer(const std::string& line) {
  const std::string command = pmi_field(line, "cmd");
  if (command == "init") return "cmd=response_to_init rc=0";
  if (command == "get_maxes") return "cmd=maxes vallen_max=1024";
  if (command == "get_my_kvsname") return "cmd=my_kvsname kvsname=simulated";
  if (command == "put") {
    put(pmi_field(line, "key"), pmi_field(line, "value"));
    return "cmd=put_result rc=0";
  }
  const auto value = get(pmi_field(line, "key"));
  return value ? "cmd=get_result rc=0 value=" + *value : "cmd=get_result rc=-1 msg=not_found";
}

// A rank writes a line at once, and then waits for the reply. Empty if it has gone.
std::string read_line(int socket) {
  std::array<char, 2048> line{};
  const ssize_t size = ::read(socket, line.data(), line.size());
  return {line.data(), static_cast<std::size_t>(std::max<ssize_t>(size - 1, 0))};
}

}  // namespace

void serve_pmi(const std::map<int, int>& sockets) {
  std::vector<pollfd> events;
  events.reserve(sockets.size());
  for (const auto& [rank, socket] : sockets) events.push_back({socket, POLLIN, 0});
  std::size_t in_barrier = 0;
  for (std::size_t left = sockets.size(); left != 0;) {
    ::poll(events.data(), events.size(), -1);
    for (auto next = events.begin(); const auto& [rank, socket] : sockets) {
      pollfd& event = *next++;
      if (event.revents == 0) continue;
      const std::string line = read_line(socket);
      if (line.empty()) {
        event.fd = -1;
        --left;
        continue;
      }
      ++outcome_of(rank).counts.requests;
      line == "cmd=barrier_in" ? void(++in_barrier) : reply(socket, answer(line));
    }
    if (in_barrier != sockets.size()) continue;
    in_barrier = 0;
    ::pthread_barrier_wait(&board().fence);
    for (const auto& [rank, socket] : sockets) reply(socket, "cmd=barrier_out");
  }
}

}  // namespace simulation
