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

FileDescriptor PmiServer::connect(std::size_t rank) {
  if (rank == clients_.size()) clients_.emplace_back();
  std::array<int, 2> ends{-1, -1};
  ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  clients_[rank].socket = FileDescriptor{ends[0], "socketpair"};
  return {ends[1], "socketpair"};
}

void PmiServer::serve(std::size_t rank) {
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
  } else if (command == "blame" || command == "recovering" || command == "recovered") {
    note_loss(clients_[rank], command, static_cast<std::size_t>(number_in(line, "rank")));
  } else if (command == "admitted") {
    clients_[rank].is_admitted = true;
  } else if (command == "abort") {
    if (!abort_) abort_ = {rank, static_cast<int>(number_in(line, "exitcode"))};
  } else if (command == "joined") {
    clients_[rank].has_joined = true;
    ++clients_[rank].jobs;
  } else if (command == "left") {
    --clients_[rank].jobs;
  } else {
    return concat("cmd=", command, "_result rc=-1 msg=unknown_command");
  }
  return {};
}

void PmiServer::note_loss(Client& witness, const std::string& command, std::size_t lost) {
  if (lost >= clients_.size()) return;
  if (command == "blame") {
    witness.blamed = lost;
  } else {
    Recovery& known = clients_[lost].recovery;
    known = std::max(known, command == "recovered" ? Recovery::agreed : Recovery::begun);
  }
}

std::string PmiServer::get(const std::string& key) const {
  const auto found = store_.find(key);
  if (found == store_.end()) return "cmd=get_result rc=-1 msg=key_not_found value=unknown";
  return "cmd=get_result rc=0 msg=success value=" + found->second;
}

std::size_t PmiServer::spares() const {
  std::size_t count = restarts_left();
  for (std::size_t rank = ranks_; rank < clients_.size(); ++rank)
    count += is_spare(rank) && !clients_[rank].has_ended ? 1 : 0;
  return count;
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
