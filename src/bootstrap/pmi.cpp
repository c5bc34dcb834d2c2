// PMI-1, as MPICH's hydra, Slurm and halyard-run serve it.

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdlib>

#include "bootstrap/launcher.hpp"
#include "bootstrap/pmi_line.hpp"
#include "bootstrap/stream.hpp"
#include "core/asio_errors.hpp"
#include "core/text.hpp"

namespace halyard::bootstrap {
namespace {

using namespace std::chrono_literals;

// Ends the last piece of a value that was too long for one key.
constexpr char kEndMark = '.';

std::atomic<int> launcher_socket = -1;
std::atomic<int> halyard_run_socket = -1;

void tell(int socket, const std::string& line) {
  if (socket >= 0) ::send(socket, line.data(), line.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

int socket_from_environment() {
  const int socket = number_from("PMI_FD", 0, INT_MAX);
  int type = 0;
  socklen_t size = sizeof type;
  if (::getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &size) != 0) {
    give_up(concat("PMI_FD=", socket,
                   " is not a socket of this process: was it started by a rank, ",
                   "or through a program that closes descriptors?"));
  }
  ::fcntl(socket, F_SETFD, FD_CLOEXEC);
  return socket;
}

class Pmi final : public Launcher {
 public:
  explicit Pmi(Deadline deadline)
      : size_{number_from("PMI_SIZE", 1, INT_MAX)},
        rank_{number_from("PMI_RANK", 0, size_ - 1)},
        socket_{socket_from_environment()},
        stream_{socket_, concat("the launcher at PMI_FD=", socket_)} {
    ask("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init", deadline);
    const std::string longest = pmi_field(ask("cmd=get_maxes", "maxes", deadline), "vallen_max");
    // Less the terminating zero, and so that a whole line fits Slurm's buffer.
    longest_value_ = std::clamp(std::strtoul(longest.c_str(), nullptr, 10), 64UL, 768UL) - 1;
    job_ = pmi_field(ask("cmd=get_my_kvsname", "my_kvsname", deadline), "kvsname");
    launcher_socket = socket_;
    if (job_.starts_with(kHalyardRunJob)) halyard_run_socket = socket_;
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  std::vector<std::string> exchange(const std::string& own, Deadline deadline) override {
    ++round_;
    const std::string text = to_hex(own) + kEndMark;
    for (std::size_t piece = 0; piece * longest_value_ < text.size(); ++piece) {
      ask(concat("cmd=put ", key(rank_, piece),
                 " value=", text.substr(piece * longest_value_, longest_value_)),
          "put_result", deadline);
    }
    ask("cmd=barrier_in", "barrier_out", deadline);
    std::vector<std::string> all;
    all.reserve(static_cast<std::size_t>(size_));
    for (int rank = 0; rank < size_; ++rank)
      all.push_back(rank == rank_ ? own : get(rank, deadline));
    return all;
  }

  void finalize() override {
    try {
      ask("cmd=finalize", "finalize_ack", Deadline::clock::now() + 5s);
    } catch (const system_error&) {
      return;  // The launcher has gone, and needs no farewell.
    }
  }

 private:
  [[nodiscard]] std::string key(int rank, std::size_t piece) const {
    return concat("kvsname=", job_, " key=halyard-", round_, '-', rank, '-', piece);
  }

  std::string get(int rank, Deadline deadline) {
    std::string text;
    for (std::size_t piece = 0; !text.ends_with(kEndMark); ++piece) {
      text += pmi_field(ask("cmd=get " + key(rank, piece), "get_result", deadline), "value");
    }
    text.pop_back();
    return from_hex(text);
  }

  std::string ask(const std::string& line, const char* expected, Deadline deadline) {
    stream_.write(line, deadline);
    std::string reply = stream_.read(deadline);
    const std::string code = pmi_field(reply, "rc");
    if (pmi_field(reply, "cmd") == expected && (code.empty() || code == "0")) return reply;
    std::string reason = pmi_field(reply, "msg");
    std::ranges::replace(reason, '_', ' ');
    give_up(concat("the launcher answered ", pmi_field(line, "cmd"), " with '",
                   reason.empty() ? reply : reason, "'"));
  }

  int size_;
  int rank_;
  int socket_;
  LineStream stream_;
  std::size_t longest_value_ = 0;
  std::string job_;
  unsigned round_ = 0;
};

}  // namespace

std::unique_ptr<Launcher> connect_by_pmi(Deadline deadline) {
  return std::make_unique<Pmi>(deadline);
}

void blame(int rank) { tell(halyard_run_socket, concat("cmd=blame rank=", rank, '\n')); }

void report_join() { tell(halyard_run_socket, "cmd=joined\n"); }

void report_leave() { tell(halyard_run_socket, "cmd=left\n"); }

void ask_for_abort(int status) {
  tell(launcher_socket, concat("cmd=abort exitcode=", status, '\n'));
}

}  // namespace halyard::bootstrap
