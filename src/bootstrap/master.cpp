// Bootstrap from torchrun's variables. torchrun offers no exchange, so the ranks connect to rank 0.
// It has no secret channel either, so ranks of other hosts prove the user's key.

#include <poll.h>

#include <algorithm>
#include <climits>
#include <map>
#include <optional>
#include <sstream>
#include <thread>

#include "bootstrap/launcher.hpp"
#include "bootstrap/stream.hpp"
#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/key.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "net/acceptor.hpp"
#include "net/dialer.hpp"
#include "net/same_user.hpp"

namespace halyard::bootstrap {
namespace {

using namespace std::chrono_literals;

constexpr int kHighestPort = 65535;
constexpr std::size_t kMostStrangers = 64;
constexpr std::string_view kMasterPurpose = "master";
constexpr std::string_view kWelcome = "halyard welcomes";
constexpr char kFailureMark = '!';

// A rank with fewer restarts than the others either runs on a new node or is left over from an
// earlier attempt. Only the arrival of its successor shows the latter, so rank 0 waits this long.
constexpr auto kTimeForSuccessors = 2s;

// Before version 3, a rank and rank 0 began with these words and no preamble.
bool is_earlier_version(const SecureSocket& socket) {
  return socket.opening().starts_with("halyard ") || socket.opening().starts_with("it expects");
}

/// Identifies one start of a rank. Each of torchrun's agents counts its own restarts, so counts are
/// comparable only within one agent, or for one rank.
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

/// Rank 0's connection to another rank, or that rank's to rank 0.
struct Peer {
  Peer(SecureSocket connected, const std::string& peer, const Attempt& its_attempt = {})
      : socket{std::move(connected)}, stream{socket, peer}, attempt{its_attempt} {}

  [[nodiscard]] bool has_hung_up() const {
    return wait_until_ready(socket.number(), POLLRDHUP, {});
  }

  /// Best effort: it sends only what the socket takes without waiting.
  void send_failure(const std::string& reason) {
    const std::string text = kFailureMark + reason + '\n';
    [[maybe_unused]] const error_code ignored = socket.write(ConstView{text}.as_span());
  }

  SecureSocket socket;
  LineStream stream;
  Attempt attempt;
};

/// What rank 0 and the other ranks both take from the variables.
class Torchrun : public Launcher {
 protected:
  explicit Torchrun(const Environment& variables)
      : Launcher{variables, "WORLD_SIZE", "RANK"},
        attempt_{Attempt::own(variables)},
        run_{variables.text("TORCHELASTIC_RUN_ID")},
        default_key_{[&](const std::string& name) { return variables.text(name); }} {
    if (size_ == 1) return;
    // MASTER_PORT itself belongs to torch's store.
    const int port = variables.has("HALYARD_MASTER_PORT")
                         ? variables.number("HALYARD_MASTER_PORT", 1, kHighestPort)
                         : variables.number("MASTER_PORT", 1, kHighestPort - 1) + 1;
    address_ = {.host = variables.text("MASTER_ADDR"), .port = static_cast<std::uint16_t>(port)};
    if (address_.host.empty()) give_up("WORLD_SIZE is set, but MASTER_ADDR is not");
    if (variables.text("LOCAL_WORLD_SIZE") == std::to_string(size_) ||
        address_.host == "localhost") {
      address_.host = "127.0.0.1";
    }
  }

  [[nodiscard]] std::string where() const { return concat(address_.host, " port ", address_.port); }

  // A rank's first line, up to its attempt. It names the job, which keeps out the ranks of others.
  [[nodiscard]] std::string hello_prefix() const {
    return concat("run ", to_hex(run_), ". size ", size_, " attempt ");
  }

  // Read anew each time, because the user may have just copied the key file here.
  [[nodiscard]] Psk psk() const {
    return Psk::derive(detail::KeyAccess::secret_of(default_key_.get()), kMasterPurpose);
  }

  Attempt attempt_;
  std::string run_;
  DefaultKey default_key_;
  HostAndPort address_;
};

/// Rank 0, which admits the other ranks and passes on what they say.
class Master final : public Torchrun {
 public:
  Master(const Environment& variables, Deadline deadline) : Torchrun{variables} {
    if (size_ != 1) sharing_failure([&] { await_others(deadline); });
  }

  std::vector<std::string> exchange(const std::string& own, Deadline deadline) override {
    std::vector<std::string> all{own};
    std::string table = to_hex(own);
    sharing_failure([&] {
      for (auto& [rank, peer] : peers_) {
        const std::string text = peer.stream.read(deadline);
        all.push_back(from_hex(text));
        table += '\n' + text;
      }
      for (auto& [rank, peer] : peers_) peer.stream.write(table, deadline);
    });
    return all;
  }

 private:
  // Sends the other ranks what `action` throws. They would otherwise see only that rank 0 has gone.
  template <class Action>
  void sharing_failure(Action action) try {
    action();
  } catch (const system_error& error) {
    for (auto& [rank, peer] : peers_) peer.send_failure(explained(error).message());
    throw;
  }

  // Listens only on loopback if MASTER_ADDR is a numeric loopback address. A name is not enough: a
  // host's own name may resolve to loopback on that host alone.
  void await_others(Deadline deadline) {
    const auto numeric = resolve(address_, Lookup::numeric_only);
    const bool is_on_loopback = !numeric.empty() && numeric.front().is_loopback();
    const SocketAddress address = is_on_loopback
                                      ? numeric.front()
                                      : resolve({"::", address_.port}, Lookup::numeric_only).at(0);
    Poller poller;
    const auto accept_at = [&](Socket listener) {
      return std::make_unique<HelloAcceptor>(
          poller, std::move(listener), [this](std::string_view id) { return find_key(id); },
          static_cast<std::size_t>(size_) + kMostStrangers,
          [&](HelloAcceptor::Caller& caller) { return read_hello(caller, deadline); },
          [](const error_code& error, Clock::duration) { throw system_error{error, "accept"}; });
    };
    // The local socket opens first and closes last, so that no rank of this host needs the key.
    Socket local;
    const error_code no_local = attempt([&] {
      if (user_id_is_proof()) local = Socket::listening_at(name_beside(address, kMasterPurpose));
    });
    const auto local_acceptor = accept_at(std::move(local));
    const auto acceptor = accept_at(listen(address, is_on_loopback && !no_local));
    CallbackTimer next_check{[] {}};
    poller.run_until([&] {
      if (is_superseded_) give_up("a later attempt of this job has started");
      poller.start_timer(next_check, 50ms);
      return has_everyone(deadline);
    });
  }

  // If `is_optional`, a host with no loopback address is no error: its ranks use the local socket.
  [[nodiscard]] Socket listen(const SocketAddress& address, bool is_optional) try {
    if (address.is_loopback()) return Socket::listening_at(address);
    // Makes the key file, for other hosts to copy.
    no_key_ = attempt([&] { std::ignore = psk(); });
    return listen_at(concat("*:", address_.port));
  } catch (const system_error& error) {
    if (is_optional && error.code() == boost::system::errc::address_not_available) return {};
    give_up(concat("rank 0 cannot listen at port ", address_.port, ": ", error.code().message(),
                   "; HALYARD_MASTER_PORT can name another"));
  }

  std::optional<Psk> find_key(std::string_view id) {
    Psk own;
    no_key_ = attempt([&] { own = psk(); });
    return no_key_ || own.id != id ? std::nullopt : std::optional{own};
  }

  bool has_everyone(Deadline deadline) {
    const auto now = Deadline::clock::now();
    // A rank that has given up or been killed may dial again, so its old connection does not count.
    if (std::ssize(peers_) + 1 == size_ || now >= deadline)
      std::erase_if(peers_, [](const auto& entry) { return entry.second.has_hung_up(); });
    if (std::ssize(peers_) + 1 < size_) {
      if (now >= deadline) time_out();
      return false;
    }
    return now >= std::min(deadline, last_arrival_ + kTimeForSuccessors) ||
           std::ranges::all_of(peers_, [&](const auto& entry) {
             return entry.second.attempt.restarts == attempt_.restarts;
           });
  }

  /// Empty unless the line is the hello of another rank of this job.
  [[nodiscard]] std::optional<Attempt> attempt_in(const std::string& line) const {
    if (!line.starts_with(hello_prefix())) return std::nullopt;
    Attempt theirs;
    std::istringstream words = text_reader(line.substr(hello_prefix().size()));
    words >> theirs.rank >> theirs.agent >> theirs.restarts;
    if (!words || theirs.rank < 1 || theirs.rank >= size_) return std::nullopt;
    return theirs;
  }

  /// Disconnects the ranks that `caller` replaces. Returns why `caller` is refused, or "".
  std::string make_room_for(const Attempt& caller) {
    constexpr const char* stale = "it is left over from an earlier attempt of the job";
    bool is_stale = attempt_.supersedes(caller);
    for (auto entry = peers_.begin(); entry != peers_.end();) {
      auto& [rank, peer] = *entry;
      const bool is_replaced = caller.supersedes(peer.attempt);
      if (is_replaced) peer.send_failure(concat("rank ", rank, " is turned away: ", stale));
      const bool outdates = peer.attempt.supersedes(caller);
      const bool leaves = is_replaced || ((outdates || rank == caller.rank) && peer.has_hung_up());
      is_stale |= outdates && !leaves;
      entry = leaves ? peers_.erase(entry) : std::next(entry);
    }
    if (is_stale) return stale;
    return peers_.contains(caller.rank) ? "another process has that rank" : "";
  }

  // True once the caller has been admitted as a rank, or refused.
  bool read_hello(HelloAcceptor::Caller& caller, Deadline deadline) {
    LineStream stream{caller.socket, "the caller at " + caller.address.to_string(),
                      std::move(caller.received)};
    try {
      if (!stream.has_line()) {
        caller.received = stream.unread();
        return false;
      }
      const std::optional<Attempt> theirs = attempt_in(stream.read(deadline));
      if (!theirs) {
        stream.write(concat("it expects other ranks of a job of ", size_), deadline);
        return true;
      }
      // With no answer, the caller dials again and finds this rank's successor.
      is_superseded_ |= theirs->supersedes(attempt_);
      if (is_superseded_) return true;
      const std::string objection = make_room_for(*theirs);
      stream.write(objection.empty() ? kWelcome : objection, deadline);
      if (!objection.empty()) return true;
      peers_.try_emplace(theirs->rank, std::move(caller.socket), concat("rank ", theirs->rank),
                         *theirs);
      last_arrival_ = Deadline::clock::now();
    } catch (const system_error& error) {
      log(LogLevel::warn, "dropped a caller at ", where(), ": ", error.what());
      // A stranger must not be able to end the join, so this is only said if a rank stays away.
      error_code cause = is_earlier_version(caller.socket) ? Error::version_mismatch : error.code();
      if (cause == Error::wrong_key || cause == Error::version_mismatch) {
        if (cause == Error::wrong_key && no_key_) cause = no_key_;
        refusal_ = concat("; ", caller.address.host(), " was refused: ", cause.message());
      }
    }
    return true;
  }

  [[noreturn]] void time_out() const {
    int first = 1;
    while (peers_.contains(first)) ++first;
    const auto others = size_ - std::ssize(peers_) - 2;
    throw system_error{timed_out(),
                       concat("waiting at ", where(), " for rank ", first,
                              others > 0 ? concat(" and ", others, " more") : "", refusal_)};
  }

  error_code no_key_;
  std::string refusal_;
  bool is_superseded_ = false;
  Deadline last_arrival_;
  std::map<long, Peer> peers_;
};

/// Any rank but 0.
class Follower final : public Torchrun {
 public:
  Follower(const Environment& variables, Deadline deadline) : Torchrun{variables} {
    dial_master(deadline);
  }

  std::vector<std::string> exchange(const std::string& own, Deadline deadline) override {
    master_->stream.write(to_hex(own), deadline);
    std::vector<std::string> all;
    while (std::ssize(all) < size_) {
      const std::string line = master_->stream.read(deadline);
      if (line.starts_with(kFailureMark)) give_up("rank 0 says: " + line.substr(1));
      all.push_back(from_hex(line));
    }
    return all;
  }

 private:
  // Dials until the deadline, because rank 0 may start much later than this rank.
  void dial_master(Deadline deadline) {
    const auto addresses = resolve(address_, Lookup::may_block);
    if (addresses.empty()) give_up(concat("MASTER_ADDR='", address_.host, "' is not a known host"));
    error_code error = timed_out();
    for (; Clock::now() < deadline; std::this_thread::sleep_for(20ms)) {
      // NOLINTNEXTLINE(misc-const-correctness): it overlooks the move below
      SecureSocket socket = reach_master(addresses, deadline, error);
      if (!socket.is_open()) continue;
      master_ = std::make_unique<Peer>(std::move(socket), "rank 0 at " + where());
      std::string answer;
      // A rank 0 that hangs up is at the end of an earlier join, and may listen again.
      error = attempt([&] {
        master_->stream.write(
            concat(hello_prefix(), rank_, ' ', attempt_.agent, ' ', attempt_.restarts), deadline);
        answer = master_->stream.read(deadline);
      });
      if (error == Error::wrong_key) {
        throw system_error{
            Error::wrong_key,
            concat("rank 0 at ", where(), " does not have the key from ", default_key_.source(),
                   "; copy it there, or set the same HALYARD_KEY on all hosts")};
      }
      if (error == Error::version_mismatch || is_earlier_version(master_->socket))
        throw system_error{Error::version_mismatch, "rank 0 is another Halyard"};
      if (error == Error::protocol_violation)
        give_up(concat("the program at ", where(), " is not Halyard's rank 0"));
      if (error) continue;
      if (answer == kWelcome) return;
      give_up(concat("the program at ", where(), " turned rank ", rank_,
                     " away: ", answer.substr(0, 80)));
    }
    throw system_error{timed_out(),
                       concat("trying to reach rank 0 at ", where(), " (", error.message(), ')')};
  }

  SecureSocket reach_master(const std::vector<SocketAddress>& addresses, Deadline deadline,
                            error_code& error) const {
    bool is_busy = false;
    const auto dial_locally = [&] {
      Socket local;
      for (const SocketAddress& address : addresses) {
        if (!local.is_open()) local = dial_beside(address, kMasterPurpose, is_busy);
      }
      return local;
    };
    Socket local = dial_locally();
    Socket socket =
        local.is_open() || is_busy ? Socket{} : try_to_connect(addresses, deadline, error);
    if (socket.is_open()) local = dial_locally();  // Rank 0 may have started just now.
    if (local.is_open()) return SecureSocket::local_client(std::move(local));
    return socket.is_open() && !is_busy ? SecureSocket::client(std::move(socket), psk())
                                        : SecureSocket{};
  }

  static Socket try_to_connect(const std::vector<SocketAddress>& addresses, Deadline deadline,
                               error_code& error) {
    Poller poller;
    std::optional<Socket> socket;
    const Dialer dialer{poller, addresses, [&](error_code failure, Socket made, SocketAddress) {
                          if (failure) error = failure;
                          socket = std::move(made);
                        }};
    CallbackTimer limit{[] {}};
    poller.start_timer(limit, std::min<Clock::duration>(deadline - Clock::now(), 5s));
    poller.run_until([&] { return socket || !limit.timer_runs(); });
    return std::move(socket).value_or(Socket{});
  }

  std::unique_ptr<Peer> master_;
};

}  // namespace

std::unique_ptr<Launcher> connect_by_master(const Environment& variables, Deadline deadline) {
  const int size = variables.number("WORLD_SIZE", 1, INT_MAX);
  if (variables.number("RANK", 0, size - 1) == 0)
    return std::make_unique<Master>(variables, deadline);
  return std::make_unique<Follower>(variables, deadline);
}

}  // namespace halyard::bootstrap
