#include "tools/run/pmi_server.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "bootstrap/pmi_line.hpp"
#include "core/text.hpp"

namespace halyard::run {
namespace {

using bootstrap::pmi_field;

constexpr std::size_t kLongestLine = 65536;
// A process that is on its way out leaves its jobs one after the other, within this time.
constexpr std::chrono::seconds kTimeToLeaveAll{1};
constexpr std::chrono::hours kLongestPace{1};

long number_in(const std::string& line, const char* name) {
  return std::strtol(pmi_field(line, name).c_str(), nullptr, 10);
}

}  // namespace

PmiServer::PmiServer(int ranks, int restarts)
    : ranks_{static_cast<std::size_t>(ranks)},
      restarts_{static_cast<std::size_t>(restarts)},
      clients_(ranks_) {
  store_["PMI_process_mapping"] = concat("(vector,(0,1,", ranks, "))");  // For MPICH: one host.
}

bool PmiServer::Client::is_on_way_out() const {
  return leaving_since && Clock::now() < *leaving_since + kTimeToLeaveAll;
}

FileDescriptor PmiServer::connect(std::size_t rank) {
  if (rank == clients_.size()) clients_.emplace_back();
  std::array<int, 2> ends{-1, -1};
  ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  clients_[rank].socket = FileDescriptor{ends[0], "socketpair"};
  return {ends[1], "socketpair"};
}

void PmiServer::serve(std::size_t rank) {
  read(rank);
  for (; !reports_.empty(); reports_.pop_front()) {
    read(reports_.front().lost);  // It has told of its join or leave before a survivor could know.
    note_recovery(reports_.front());
  }
}

void PmiServer::read(std::size_t rank) {
  Client& client = clients_[rank];
  std::array<char, 4096> buffer{};
  while (client.socket.is_open()) {
    const ssize_t size = ::recv(client.socket.number(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (size <= 0 || client.unread.size() > kLongestLine) {
      client.socket = FileDescriptor{};
      return;
    }
    client.unread.append(buffer.data(), static_cast<std::size_t>(size));
    for (std::size_t end = 0; (end = client.unread.find('\n')) != std::string::npos;) {
      reply(client, answer(rank, client.unread.substr(0, end)));
      client.unread.erase(0, end + 1);
    }
  }
}

void PmiServer::drop(std::size_t rank) {
  serve(rank);
  clients_[rank].socket = FileDescriptor{};
  clients_[rank].has_ended = true;
  std::erase_if(grows_, [&](const Grow& grow) { return grow.rank == rank; });
  if (!first_gone_) first_gone_ = rank;
  settle_barrier();
}

std::string PmiServer::answer(std::size_t rank, const std::string& line) {
  const std::string command = pmi_field(line, "cmd");
  if (command == "init") {
    // A rank may be a script that runs one program after another.
    clients_[rank].has_joined = false;
    clients_[rank].jobs = 0;
    return "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0";
  }
  if (command == "get_maxes") return "cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=1024";
  if (command == "get_appnum") return "cmd=appnum appnum=0";
  if (command == "get_universe_size") return concat("cmd=universe_size size=", ranks_);
  if (command == "get_spares") return concat("cmd=spares count=", spares());
  if (command == "get_grow") return "cmd=grow name=" + (grows_.empty() ? "" : grows_.front().name);
  if (command == "get_my_kvsname") {
    return concat("cmd=my_kvsname kvsname=", bootstrap::kHalyardRunJob, '-', ::getpid());
  }
  if (command == "get") return get(pmi_field(line, "key"));
  if (command == "finalize") return "cmd=finalize_ack";
  if (command == "put") {
    store_[pmi_field(line, "key")] = pmi_field(line, "value");
    return "cmd=put_result rc=0 msg=success";
  }
  if (command == "barrier_in") {
    clients_[rank].in_barrier = true;
    settle_barrier();
  } else if (command == "abort") {
    // A replacement is no part of the job until it is taken in, and so ends only itself.
    if (!abort_ && !is_spare(rank)) abort_ = {rank, static_cast<int>(number_in(line, "exitcode"))};
  } else if (!take_note(rank, command, line)) {
    return concat("cmd=", command, "_result rc=-1 msg=unknown_command");
  }
  return {};
}

bool PmiServer::take_note(std::size_t rank, const std::string& command, const std::string& line) {
  Client& client = clients_[rank];
  if (command == "blame" || command == "recovering" || command == "recovered") {
    note_loss(client, command, line);
  } else if (command == "pace") {
    const std::chrono::milliseconds told{number_in(line, "milliseconds")};
    pace_ = std::clamp<std::chrono::milliseconds>(told, pace_, kLongestPace);
  } else if (command == "admitted") {
    client.is_admitted = true;
  } else if (command == "joined") {
    client.has_joined = true;
    ++client.jobs;
    client.from_death = client.from_leave = Recovery::none;
    client.leaving_since.reset();
  } else if (command == "newest") {
    client.newest_job = pmi_field(line, "job");
  } else if (command == "leaving") {
    client.leaving_since = Clock::now();
    client.from_leave = Recovery::none;
  } else if (command == "left") {
    --client.jobs;
    if (!client.is_on_way_out()) {
      client.from_leave = Recovery::none;
      client.newest_job = pmi_field(line, "job");  // It has outlasted all newer ones.
    }
  } else if (command == "open_grow") {
    grows_.push_back({rank, pmi_field(line, "name")});
  } else if (command == "close_grow") {
    std::erase_if(grows_, [&](const Grow& grow) { return grow.name == pmi_field(line, "name"); });
  } else {
    return false;
  }
  return true;
}

void PmiServer::note_loss(Client& witness, const std::string& command, const std::string& line) {
  const auto lost = static_cast<std::size_t>(number_in(line, "rank"));
  if (lost >= clients_.size()) return;
  if (command == "blame") {
    witness.blamed = lost;
  } else {
    reports_.push_back({lost, command == "recovered" ? Recovery::agreed : Recovery::begun,
                        pmi_field(line, "left")});
  }
}

// A process that has left one job and lives on in another may still fail there.
void PmiServer::note_recovery(const Report& report) {
  Client& lost = clients_[report.lost];
  const bool is_leave = !report.job_left.empty();
  const bool lives_on = is_in_job(report.lost) && !lost.is_on_way_out();
  if (is_leave && (lives_on || report.job_left != lost.newest_job)) return;
  Recovery& known = is_leave ? lost.from_leave : lost.from_death;
  known = std::max(known, report.recovery);
}

PmiServer::Recovery PmiServer::recovery_from(std::size_t rank) const {
  const Client& client = clients_[rank];
  return is_in_job(rank) ? client.from_death : std::max(client.from_death, client.from_leave);
}

std::string PmiServer::get(const std::string& key) const {
  const auto found = store_.find(key);
  if (found == store_.end()) return "cmd=get_result rc=-1 msg=key_not_found value=unknown";
  return "cmd=get_result rc=0 msg=success value=" + found->second;
}

// Only a process that fails is replaced. One that is lost or in no job may be about to.
std::size_t PmiServer::spares() const {
  std::size_t waiting = 0;
  std::size_t replaceable = 0;
  for (std::size_t rank = 0; rank < clients_.size(); ++rank) {
    const Client& client = clients_[rank];
    if (client.is_written_off) continue;
    if (is_spare(rank) && !client.has_ended) {
      ++waiting;
    } else if (client.has_ended || !is_in_job(rank) || client.is_on_way_out() ||
               client.from_death != Recovery::none) {
      ++replaceable;
    }
  }
  return waiting + std::min(restarts_left(), replaceable);
}

// A client reads each reply before it asks again, so there is always room.
void PmiServer::reply(Client& client, const std::string& line) {
  if (line.empty()) return;
  const std::string whole = line + '\n';
  ::send(client.socket.number(), whole.data(), whole.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

void PmiServer::settle_barrier() {
  if (!first_gone_ && !std::ranges::all_of(clients_, &Client::in_barrier)) return;
  for (Client& client : clients_) {
    if (!std::exchange(client.in_barrier, false)) continue;
    if (first_gone_) client.blamed = first_gone_;
    reply(client, first_gone_ ? concat("cmd=barrier_failed rc=-1 msg=rank_", *first_gone_,
                                       "_has_ended_without_joining")
                              : "cmd=barrier_out");
  }
}

}  // namespace halyard::run
