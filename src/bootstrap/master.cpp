// torchrun's variables. It offers no exchange of its own, so the ranks meet at rank 0.

#include <poll.h>

#include <algorithm>
#include <climits>
#include <list>
#include <map>
#include <optional>
#include <sstream>
#include <thread>

#include "bootstrap/launcher.hpp"
#include "bootstrap/stream.hpp"
#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "messaging/connect/acceptor.hpp"

namespace halyard::bootstrap {
namespace {

using namespace std::chrono_literals;
using messaging::Socket;
using messaging::SocketAddress;

constexpr int kHighestPort = 65535;
constexpr std::size_t kMostStrangers = 64;
constexpr std::string_view kWelcome = "halyard welcomes";
constexpr char kTrouble = '!';

// A rank with fewer restarts than others is of a new node, or left over from an earlier attempt.
// Only its successor's arrival can tell which, so that gets this long.
constexpr auto kTimeForSuccessors = 2s;

/// Which start of a rank this is. Each of torchrun's agents counts its own restarts, so counts
/// compare only within one agent, or for one rank.
struct Attempt {
  static constexpr int kNoAgent = -1;

  static Attempt own(const Environment& variables) {
    const auto read = [&](const char* variable, int otherwise) {
      return variables.has(variable) ? variables.number(variable, 0, INT_MAX) : otherwise;
    };
    return {variables.number("RANK", 0, INT_MAX), read("GROUP_RANK", kNoAgent),
            read("TORCHELASTIC_RESTART_COUNT", 0)};
  }

  [[nodiscard]] bool supersedes(const Attempt& other) const {
    return restarts > other.restarts &&
           (rank == other.rank || (agent != kNoAgent && agent == other.agent));
  }

  int rank = 0;
  int agent = kNoAgent;
  int restarts = 0;
};

struct Line {
  Line(Socket connected, const std::string& peer, const Attempt& its_attempt = {})
      : socket{std::move(connected)}, stream{socket.number(), peer}, attempt{its_attempt} {}

  [[nodiscard]] bool has_hung_up() const {
    return wait_until_ready(socket.number(), POLLRDHUP, {});
  }

  /// As far as the socket takes it at once.
  void tell_trouble(const std::string& reason) const {
    const std::string text = kTrouble + reason + '\n';
    [[maybe_unused]] const error_code unheard = socket.write(ConstView{text}.as_span());
  }

  Socket socket;
  LineStream stream;
  Attempt attempt;
};

class Master final : public Launcher {
 public:
  Master(const Environment& variables, Deadline deadline)
      : size_{variables.number("WORLD_SIZE", 1, INT_MAX)},
        rank_{variables.number("RANK", 0, size_ - 1)},
        attempt_{Attempt::own(variables)},
        run_{variables.text("TORCHELASTIC_RUN_ID")} {
    if (size_ == 1) return;
    // MASTER_PORT itself belongs to torch's store.
    const int port = variables.text("HALYARD_MASTER_PORT").empty()
                         ? variables.number("MASTER_PORT", 1, kHighestPort - 1) + 1
                         : variables.number("HALYARD_MASTER_PORT", 1, kHighestPort);
    place_ = {.host = variables.text("MASTER_ADDR"), .port = static_cast<std::uint16_t>(port)};
    if (place_.host.empty()) give_up("WORLD_SIZE is set, but MASTER_ADDR is not");
    if (variables.text("LOCAL_WORLD_SIZE") == std::to_string(size_) || place_.host == "localhost") {
      place_.host = "127.0.0.1";
    }
    if (rank_ == 0) {
      sharing_trouble([&] { await_others(deadline); });
    } else {
      call_master(deadline);
    }
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  std::vector<std::string> exchange(const std::string& own, Deadline deadline) override {
    std::vector<std::string> all;
    if (rank_ != 0) {
      LineStream& master = lines_.at(0).stream;
      master.write(to_hex(own), deadline);
      while (std::ssize(all) < size_) {
        const std::string line = master.read(deadline);
        if (line.starts_with(kTrouble)) give_up("rank 0 says: " + line.substr(1));
        all.push_back(from_hex(line));
      }
      return all;
    }
    all.push_back(own);
    std::string table = to_hex(own);
    sharing_trouble([&] {
      for (auto& [rank, line] : lines_) {
        const std::string text = line.stream.read(deadline);
        all.push_back(from_hex(text));
        table += '\n' + text;
      }
      for (auto& [rank, line] : lines_) line.stream.write(table, deadline);
    });
    return all;
  }

 private:
  // The others would otherwise see only that rank 0 has gone.
  template <class Action>
  void sharing_trouble(Action action) try {
    action();
  } catch (const system_error& error) {
    for (const auto& [rank, line] : lines_) line.tell_trouble(explained(error).message());
    throw;
  }

  [[nodiscard]] std::string where() const { return concat(place_.host, " port ", place_.port); }

  // All of a rank's first line but its attempt. It keeps out the ranks of another job.
  [[nodiscard]] std::string greeting() const {
    return concat("halyard 2 run ", to_hex(run_), ". size ", size_, " attempt ");
  }

  // A host's own name may mean loopback to itself alone, so only a number is taken at its word.
  [[nodiscard]] Socket listen() const {
    const auto numeric = resolve(place_, messaging::Lookup::numeric_only);
    try {
      if (!numeric.empty() && numeric.front().is_loopback()) {
        return Socket::listening_at(numeric.front());
      }
      return messaging::listen_at(concat("*:", place_.port));
    } catch (const system_error& error) {
      give_up(concat("rank 0 cannot listen at port ", place_.port, ": ", error.code().message(),
                     "; HALYARD_MASTER_PORT can name another"));
    }
  }

  void await_others(Deadline deadline) {
    const Socket listener = listen();
    std::list<Line> strangers;
    while (!has_everyone(deadline)) {
      std::vector<pollfd> events{{listener.number(), POLLIN, 0}};
      for (const Line& line : strangers) events.push_back({line.socket.number(), POLLIN, 0});
      ::poll(events.data(), events.size(), 50);
      SocketAddress client;
      if (Socket socket = listener.accept(client); socket.is_open()) {
        strangers.emplace_back(std::move(socket), "the caller at " + client.to_string());
      }
      strangers.remove_if([&](Line& line) { return is_settled(line, deadline); });
      if (strangers.size() > kMostStrangers) strangers.pop_front();
      if (is_superseded_) give_up("a later attempt of this job has started");
    }
  }

  bool has_everyone(Deadline deadline) {
    const auto now = Deadline::clock::now();
    // A rank that has given up or been killed may call again.
    if (std::ssize(lines_) + 1 == size_ || now >= deadline)
      std::erase_if(lines_, [](const auto& entry) { return entry.second.has_hung_up(); });
    if (std::ssize(lines_) + 1 < size_) {
      if (now >= deadline) time_out();
      return false;
    }
    return now >= std::min(deadline, last_arrival_ + kTimeForSuccessors) ||
           std::ranges::all_of(lines_, [&](const auto& entry) {
             return entry.second.attempt.restarts == attempt_.restarts;
           });
  }

  /// Empty unless the line greets as another rank of this job.
  [[nodiscard]] std::optional<Attempt> attempt_in(const std::string& line) const {
    if (!line.starts_with(greeting())) return std::nullopt;
    Attempt theirs;
    std::istringstream words = text_reader(line.substr(greeting().size()));
    words.imbue(std::locale::classic());
    words >> theirs.rank >> theirs.agent >> theirs.restarts;
    if (!words || theirs.rank < 1 || theirs.rank >= size_) return std::nullopt;
    return theirs;
  }

  /// Sends away the ranks that `caller` replaces. Returns why it cannot come in, or nothing.
  std::string make_room_for(const Attempt& caller) {
    constexpr const char* stale = "it is left over from an earlier attempt of the job";
    bool is_stale = attempt_.supersedes(caller);
    std::erase_if(lines_, [&](const auto& entry) {
      const Line& line = entry.second;
      if (caller.supersedes(line.attempt)) {
        line.tell_trouble(concat("rank ", entry.first, " is turned away: ", stale));
        return true;
      }
      const bool outdates = line.attempt.supersedes(caller);
      if ((outdates || entry.first == caller.rank) && line.has_hung_up()) return true;
      is_stale |= outdates;
      return false;
    });
    if (is_stale) return stale;
    return lines_.contains(caller.rank) ? "another process has that rank" : "";
  }

  // True once the caller has become one of the ranks, or proved to be none.
  bool is_settled(Line& caller, Deadline deadline) {
    try {
      if (!caller.stream.has_line()) return false;
      const std::optional<Attempt> theirs = attempt_in(caller.stream.read(deadline));
      if (!theirs) {
        caller.stream.write(concat("it expects other ranks of a job of ", size_), deadline);
        return true;
      }
      // With no answer, the caller dials again and finds this rank's successor.
      is_superseded_ |= theirs->supersedes(attempt_);
      if (is_superseded_) return true;
      const std::string objection = make_room_for(*theirs);
      caller.stream.write(objection.empty() ? kWelcome : objection, deadline);
      if (!objection.empty()) return true;
      lines_.try_emplace(theirs->rank, std::move(caller.socket), concat("rank ", theirs->rank),
                         *theirs);
      last_arrival_ = Deadline::clock::now();
    } catch (const system_error& error) {
      log(LogLevel::warn, "dropped a caller at ", where(), ": ", detail_of(error));
    }
    return true;
  }

  [[noreturn]] void time_out() const {
    int first = 1;
    while (lines_.contains(first)) ++first;
    const auto others = size_ - std::ssize(lines_) - 2;
    throw system_error{timed_out(), concat("waiting at ", where(), " for rank ", first,
                                           others > 0 ? concat(" and ", others, " more") : "")};
  }

  // Rank 0 may start much later than this one.
  void call_master(Deadline deadline) {
    const auto addresses = resolve(place_, messaging::Lookup::may_block);
    if (addresses.empty()) give_up(concat("MASTER_ADDR='", place_.host, "' is not a known host"));
    error_code error = timed_out();
    for (std::size_t attempt = 0; Deadline::clock::now() < deadline; ++attempt) {
      if (attempt >= addresses.size()) std::this_thread::sleep_for(20ms);
      Socket socket = try_to_connect(addresses[attempt % addresses.size()], deadline, error);
      if (!socket.is_open()) continue;
      lines_.clear();
      LineStream& master =
          lines_.try_emplace(0, std::move(socket), "rank 0 at " + where()).first->second.stream;
      std::string answer;
      // A rank 0 that hangs up is at the end of an earlier join, and may listen again.
      error = halyard::attempt([&] {
        master.write(concat(greeting(), rank_, ' ', attempt_.agent, ' ', attempt_.restarts),
                     deadline);
        answer = master.read(deadline);
      });
      if (error) continue;
      if (answer == kWelcome) return;
      give_up(concat("the program at ", where(), " turned rank ", rank_,
                     " away: ", answer.substr(0, 80)));
    }
    throw system_error{timed_out(),
                       concat("trying to reach rank 0 at ", where(), " (", error.message(), ')')};
  }

  static Socket try_to_connect(const SocketAddress& address, Deadline deadline, error_code& error) {
    try {
      Socket socket = Socket::connecting_to(address);
      const Deadline limit = std::min(deadline, Deadline::clock::now() + 5s);
      if (!wait_until_ready(socket.number(), POLLOUT, limit)) return {};
      error = socket.connect_result();
      // With no listener, the kernel may pick that very port for this end, and connect it to
      // itself.
      if (!error && socket.local_address().to_string() != address.to_string()) return socket;
    } catch (const system_error& failure) {
      error = failure.code();
    }
    return {};
  }

  int size_;
  int rank_;
  Attempt attempt_;
  std::string run_;
  bool is_superseded_ = false;
  Deadline last_arrival_;
  messaging::HostAndPort place_;
  std::map<long, Line> lines_;
};

}  // namespace

std::unique_ptr<Launcher> meet_at_master(const Environment& variables, Deadline deadline) {
  return std::make_unique<Master>(variables, deadline);
}

}  // namespace halyard::bootstrap
