// PMI-1, as MPICH's hydra, Slurm and halyard-run serve it.

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "bootstrap/give_up.hpp"
#include "bootstrap/launcher.hpp"
#include "bootstrap/pmi_line.hpp"
#include "bootstrap/stream.hpp"
#include "core/asio_errors.hpp"
#include "core/text.hpp"

namespace halyard::bootstrap {
namespace {

using namespace std::chrono_literals;

// Marks the end of a value, which is split over several keys if it is too long for one.
constexpr char kEndMark = '.';

std::atomic<int> launcher_socket = -1;
std::atomic<int> halyard_run_socket = -1;
std::atomic<pid_t> ranks_process = 0;
std::atomic<int> ranks_number = -1;

// A forked child inherits the socket, but must not report in the rank's name.
void tell(int socket, const std::string& line) {
  if (socket >= 0 && ranks_process == ::getpid())
    ::send(socket, line.data(), line.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

int socket_named_by(const Environment& variables) {
  const int socket = variables.number("PMI_FD", 0, INT_MAX);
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
  Pmi(int rank, int size, int socket, Deadline deadline)
      : socket_{socket}, stream_{socket_, concat("the launcher at PMI_FD=", socket_)} {
    rank_ = rank;
    size_ = size;
    ask("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init", deadline);
    const std::string longest = pmi_field(ask("cmd=get_maxes", "maxes", deadline), "vallen_max");
    // Leaves room for the terminating zero, and keeps a whole line within Slurm's buffer.
    longest_value_ = std::clamp(std::strtoul(longest.c_str(), nullptr, 10), 64UL, 768UL) - 1;
    job_ = pmi_field(ask("cmd=get_my_kvsname", "my_kvsname", deadline), "kvsname");
    ranks_process = ::getpid();
    launcher_socket = socket_;
    if (job_.starts_with(kHalyardRunJob)) halyard_run_socket = socket_;
  }

  void publish(const std::string& own, Deadline deadline) override {
    out_of_step_ = true;
    // PMI cannot leave a barrier, so after a timeout the next join resumes waiting in the same one.
    if (!in_barrier_with_) enter_barrier(own, deadline);
    if (in_barrier_with_ != own) give_up("an earlier join timed out half way");
    if (!wait_until_ready(socket_, POLLIN, deadline)) {
      out_of_step_ = false;
      throw system_error{
          timed_out(),
          concat("waiting for all ranks to join, through the launcher at PMI_FD=", socket_)};
    }
    in_barrier_with_.reset();
    read_reply("barrier_in", "barrier_out", deadline);
    out_of_step_ = false;
  }

  std::string fetch(int rank, Deadline deadline) override {
    out_of_step_ = true;
    std::string text;
    for (std::size_t piece = 0; !text.ends_with(kEndMark); ++piece) {
      text += pmi_field(ask("cmd=get " + key(rank, piece), "get_result", deadline), "value");
    }
    text.pop_back();
    out_of_step_ = false;
    return from_hex(text);
  }

  void finalize() override {
    if (in_barrier_with_) return;
    try {
      ask("cmd=finalize", "finalize_ack", Deadline::clock::now() + 5s);
    } catch (const system_error&) {
      return;  // The launcher has gone, so there is nobody to tell.
    }
  }

  int spare_ranks(Deadline deadline) override {
    if (halyard_run_socket < 0 || in_barrier_with_) return 0;
    const std::string count = pmi_field(ask("cmd=get_spares", "spares", deadline), "count");
    return static_cast<int>(std::strtol(count.c_str(), nullptr, 10));
  }

  std::string open_grow(Deadline deadline) override {
    if (halyard_run_socket < 0 || in_barrier_with_) return {};
    return pmi_field(ask("cmd=get_grow", "grow", deadline), "name");
  }

 private:
  [[nodiscard]] std::string key(int rank, std::size_t piece) const {
    return concat("kvsname=", job_, " key=halyard-", round_, '-', rank, '-', piece);
  }

  void enter_barrier(const std::string& own, Deadline deadline) {
    ++round_;
    const std::string text = to_hex(own) + kEndMark;
    for (std::size_t piece = 0; piece * longest_value_ < text.size(); ++piece) {
      ask(concat("cmd=put ", key(rank_, piece),
                 " value=", text.substr(piece * longest_value_, longest_value_)),
          "put_result", deadline);
    }
    stream_.write("cmd=barrier_in", deadline);
    in_barrier_with_ = own;
  }

  std::string ask(const std::string& line, const char* expected, Deadline deadline) {
    stream_.write(line, deadline);
    return read_reply(pmi_field(line, "cmd"), expected, deadline);
  }

  std::string read_reply(const std::string& command, const char* expected, Deadline deadline) {
    std::string reply = stream_.read(deadline);
    const std::string code = pmi_field(reply, "rc");
    if (pmi_field(reply, "cmd") == expected && (code.empty() || code == "0")) return reply;
    std::string reason = pmi_field(reply, "msg");
    std::ranges::replace(reason, '_', ' ');
    give_up(
        concat("the launcher answered ", command, " with '", reason.empty() ? reply : reason, "'"));
  }

  int socket_;
  LineStream stream_;
  std::size_t longest_value_ = 0;
  std::string job_;
  unsigned round_ = 0;
  /// What this rank has put, for as long as it waits in the barrier.
  std::optional<std::string> in_barrier_with_;
};

}  // namespace

std::unique_ptr<Launcher> connect_by_pmi(const Environment& variables, Deadline deadline) {
  const int size = variables.number("PMI_SIZE", 1, INT_MAX);
  const int rank = variables.number("PMI_RANK", 0, size - 1);
  ranks_number = is_replacement(variables)
                     ? size - 1 + variables.number(kReplacementVariable, 1, INT_MAX - size)
                     : rank;
  return std::make_unique<Pmi>(rank, size, socket_named_by(variables), deadline);
}

bool is_replacement(const Environment& variables) {
  return variables.has("PMI_FD") && variables.has(kReplacementVariable) &&
         !variables.has("TORCHELASTIC_RUN_ID");
}

int process_number() { return ranks_number; }

void tell_halyard_run(std::string_view command) {
  tell(halyard_run_socket, concat("cmd=", command, '\n'));
}

void ask_for_abort(int status) {
  tell(launcher_socket, concat("cmd=abort exitcode=", status, '\n'));
}

// halyard-run notices by itself. Depending on a race, hydra would kill the other ranks and report
// success, or wait for them for ever.
void report_false_success() {
  if (launcher_socket < 0 || halyard_run_socket >= 0) return;
  // The abort may kill this process before `exit` has flushed its files.
  ::fcloseall();  // NOLINT(concurrency-mt-unsafe): it is what `exit` does next
  ask_for_abort(1);
}

}  // namespace halyard::bootstrap
