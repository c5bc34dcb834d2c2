// The part in a meeting of any rank but 0.

#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <boost/crc.hpp>
#include <thread>

#include "bootstrap/hub.hpp"
#include "bootstrap/port_lookup.hpp"
#include "bootstrap/tree.hpp"
#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/text.hpp"
#include "core/wire_version.hpp"
#include "net/locality.hpp"
#include "net/same_user.hpp"

namespace halyard::bootstrap {
namespace {

using namespace std::chrono_literals;

[[noreturn]] void leave_refused(const Meeting& meeting, const std::string& reason) {
  give_up(concat("the program at ", meeting.where(), " turned rank ", meeting.attempt.rank,
                 " away: ", reason));
}

/// A rank that a parent has welcomed, while it waits for the others. It passes on its children's
/// news, and rank 0's answers.
class Attendance {
 public:
  Attendance(const Meeting& meeting, Ticket ticket, Branch parent, int parents_rank,
             Socket local_listener, Socket listener)
      : meeting_{meeting},
        ticket_{ticket},
        parent_{std::move(parent)},
        is_under_master_{parents_rank == 0},
        hub_{poller_, meeting, ticket, std::move(local_listener), std::move(listener)} {
    if (!is_under_master_) parent_.rename(concat("rank ", parents_rank));
    watch_.start(parent_.socket().number(), EPOLLIN);
  }

  /// Null if this rank must call again. So must its children then, which see it go.
  std::unique_ptr<Exchange> wait(Deadline deadline) {
    CallbackTimer limit{[] {}};
    poller_.start_timer(limit, deadline - Clock::now());
    CallbackTimer next_check{[] {}};
    poller_.run_until([&] {
      if (must_call_again_ || admitted_) return true;
      if (!limit.timer_runs()) parent_.time_out();
      throw_if_stopped(meeting_.stop);
      if (meeting_.stop.stop_possible()) poller_.start_timer(next_check, kTimeToNoticeStop);
      report(deadline);
      return false;
    });
    watch_.stop();
    if (!admitted_) return nullptr;
    std::vector<Branch> children = hub_.start(&*admitted_, deadline);
    return std::make_unique<Tree>(meeting_.attempt.rank, meeting_.size, std::move(parent_),
                                  std::move(children));
  }

 private:
  // In a large job news is gathered for a moment, so that rank 0 gets a few reports and not one for
  // each rank.
  void report(Deadline deadline) {
    constexpr int most_ranks_with_no_pause = 256;
    if (!hub_.has_news() || pause_.timer_runs()) return;
    parent_.send({Word::Kind::report, hub_.take_news().encode()}, deadline);
    if (meeting_.size > most_ranks_with_no_pause) poller_.start_timer(pause_, 20ms);
  }

  void read() {
    if (must_call_again_ || admitted_) return;
    std::optional<Word> word;
    const error_code error = attempt([&] { word = parent_.try_receive(); });
    if (error && is_under_master_) fail(concat(parent_.peer(), " has gone"));
    must_call_again_ = error || (word && word->kind == Word::Kind::call_again);
    if (!word || must_call_again_) return;
    if (word->kind == Word::Kind::failure) fail(word->body);
    FieldReader in{word->body};
    if (word->kind == Word::Kind::start) {
      std::set<Ticket>& admitted = admitted_.emplace();
      while (in.has_more()) admitted.insert(in.number<Ticket>());
      return;
    }
    if (word->kind != Word::Kind::refusal) refuse_damage();
    const auto ticket = in.number<Ticket>();
    ticket == ticket_ ? leave_refused(meeting_, in.text()) : hub_.refuse(ticket, in.text());
  }

  [[noreturn]] void fail(const std::string& reason) {
    hub_.tell_all({Word::Kind::failure, reason});
    give_up(reason);
  }

  const Meeting& meeting_;
  Ticket ticket_;
  Branch parent_;
  bool is_under_master_;
  Poller poller_;
  Hub hub_;
  Watch watch_{poller_, [this] { read(); }};
  CallbackTimer pause_{[] {}};
  bool must_call_again_ = false;
  /// Set once the meeting is over.
  std::optional<std::set<Ticket>> admitted_;
};

/// Finds a parent: rank 0, this host's talker, or the talker that rank 0 names.
class Follower {
 public:
  Follower(const Meeting& meeting, const Network& network, Deadline deadline)
      : meeting_{meeting},
        network_{network},
        deadline_{deadline},
        addresses_{meeting.hosts.empty() ? resolve(meeting.address, Lookup::may_block)
                                         : addresses_of(meeting.hosts, meeting.address.port)},
        is_on_masters_host_{std::ranges::any_of(addresses_, is_own_address)},
        call_{.job = meeting.job, .attempt = meeting.attempt} {
    if (addresses_.empty()) {
      give_up(concat(meeting.is_from_variables ? "MASTER_ADDR='" : "'", meeting.address.host,
                     "' is not a known host"));
    }
  }

  // Calls until the deadline, because rank 0 may start much later than this rank.
  std::unique_ptr<Exchange> run() {
    // Grows with the job, so that all ranks together call at a bounded rate. The first pauses are
    // short, because ranks mostly start together.
    const Clock::duration longest_pause = 20ms + (meeting_.size * 50us);
    for (Clock::duration pause = longest_pause / 64; Clock::now() < deadline_;
         pause = std::min(2 * pause, longest_pause)) {
      next_call_ = std::min(deadline_, Clock::now() + (skips_talker_ ? longest_pause : pause));
      std::optional<Branch> parent = reach_parent();
      // After the dial, so that a cancelled join takes no seat at a meeting that opens later.
      throw_if_stopped(meeting_.stop);
      if (parent) {
        if (auto exchange = attend(std::move(*parent))) return exchange;
      }
      std::this_thread::sleep_until(next_call_);
      if (meeting_.before_calling_again && Clock::now() < deadline_)
        meeting_.before_calling_again();
    }
    throw system_error{timed_out(), concat("trying to reach ", goal_, " (", error_.message(), ')',
                                           meeting_.advice())};
  }

 private:
  [[nodiscard]] std::string master() const { return "rank 0 at " + meeting_.where(); }

  std::optional<Branch> reach_parent() {
    bool is_busy = false;
    Socket local = is_on_masters_host_ ? dial_masters_host(is_busy) : dial_talker(is_busy);
    Socket socket = local.is_open() || is_busy ? Socket{} : dial_master();
    // Rank 0 may have started just now.
    if (socket.is_open() && is_on_masters_host_) local = dial_masters_host(is_busy);
    if (local.is_open()) return Branch{SecureSocket::local_client(std::move(local)), master()};
    if (!socket.is_open() || is_busy) return std::nullopt;
    return Branch{SecureSocket::client(std::move(socket), meeting_.psk()), master()};
  }

  Socket dial_masters_host(bool& is_busy) const {
    Socket local;
    for (const SocketAddress& address : addresses_) {
      if (!local.is_open()) local = dial_beside(address, meeting_.local_purpose(), is_busy);
    }
    return local;
  }

  // Connects to this host's talker, which is the first rank to bind a certain local socket. Returns
  // a closed socket if this rank must call rank 0 itself: because it has become the talker, the
  // talker has not answered, or another user holds that socket.
  Socket dial_talker(bool& is_busy) {
    if (std::exchange(skips_talker_, false) || local_listener_.is_open() || !user_id_is_proof())
      return {};
    // A rank that is left over from an earlier attempt must not talk for its successors.
    const std::string kin = record_of(meeting_.job, meeting_.where(), meeting_.attempt.agent,
                                      meeting_.attempt.restarts, kWireVersion, ::geteuid());
    boost::crc_optimal<64, 0x42f0'e1eb'a9ea'3693> digest;
    digest.process_bytes(kin.data(), kin.size());
    const SocketAddress name = SocketAddress::local(concat("halyard/talker/", digest.checksum()));
    if (!attempt([&] { local_listener_ = Socket::listening_at(name); })) return {};
    Socket socket;
    if (attempt([&] { socket = Socket::connecting_to(name); })) {
      // A talker does not answer between its bind and its listen.
      constexpr int most_unanswered_dials = 100;
      is_busy = ++unanswered_dials_ <= most_unanswered_dials;
      return {};
    }
    return leads_to_own_user(socket.number()) ? std::move(socket) : Socket{};
  }

  Socket dial_master() {
    if (!meeting_.is_port_borrowed) return dial(addresses_);
    if (!lookup_) lookup_.emplace(addresses_);
    const std::optional<SocketAddress> found = lookup_->ask(next_call_, error_);
    if (!found) return {};
    lookup_.reset();
    return dial({*found});
  }

  Socket dial(const std::vector<SocketAddress>& addresses) {
    return connect_to_any(addresses, limit_of_a_try(), error_);
  }

  [[nodiscard]] Deadline limit_of_a_try() const {
    return std::min<Deadline>(deadline_, Clock::now() + network_.connect_timeout);
  }

  // Null if this rank must call again.
  std::unique_ptr<Exchange> attend(Branch parent) {
    call_.last_ticket = call_.caller.ticket;
    call_.last_callee = std::exchange(call_.callee, 0);
    call_.caller = {.ticket = random_token()};
    Socket listener = parent.socket().is_local() ? Socket{} : listen_for_talkers();
    // A talker that does not answer may be stopped, or may itself be waiting for rank 0. So this
    // rank calls rank 0 once, and comes back to the talker if that fails.
    const bool is_talker = parent.socket().is_local() && !is_on_masters_host_;
    std::optional<Word> answer = greet(parent, is_talker ? limit_of_a_try() : deadline_);
    skips_talker_ = is_talker && !answer && error_ == timed_out();
    if (!answer) check_master();
    if (answer && answer->kind == Word::Kind::refusal) {
      FieldReader in{answer->body};
      in.number<Ticket>();
      leave_refused(meeting_, in.text());
    }
    if (answer && answer->kind == Word::Kind::redirect) answer = follow(answer->body, parent);
    if (!answer || answer->kind != Word::Kind::welcome) return nullptr;
    lookup_.reset();
    goal_ = master();
    return Attendance{meeting_,
                      call_.caller.ticket,
                      std::move(parent),
                      FieldReader{answer->body}.rank(meeting_.size),
                      std::move(local_listener_),
                      std::move(listener)}
        .wait(deadline_);
  }

  Socket listen_for_talkers() {
    if (is_on_masters_host_ || meeting_.size <= kTalkersPerParent + 1) return {};
    Socket listener = listen_at("*:0");
    call_.caller.port = listener.local_address().port();
    call_.caller.hosts = offered_addresses(network_.interfaces);
    return listener;
  }

  // A parent that hangs up is at the end of an earlier join, or has failed, and may be replaced.
  std::optional<Word> greet(Branch& parent, Deadline limit) {
    std::optional<Word> answer;
    parent.try_send({Word::Kind::hello, call_.encode()});
    const error_code error = attempt([&] { answer = parent.receive(limit); });
    if (error) error_ = error;
    return answer;
  }

  // Throws if calling again cannot help.
  void check_master() const {
    if (error_ == Error::wrong_key && meeting_.default_key) {
      throw system_error{
          Error::wrong_key,
          concat(master(), " does not have the key from ", meeting_.default_key->source(),
                 "; copy it there, or set the same HALYARD_KEY on all hosts")};
    }
    if (error_ == Error::wrong_key) throw system_error{error_, master() + " has another key"};
    if (error_ == Error::version_mismatch)
      throw system_error{Error::version_mismatch, "rank 0 is another Halyard"};
    if (error_ == Error::protocol_violation)
      give_up(concat("the program at ", meeting_.where(), " is not Halyard's rank 0"));
  }

  // Calls the talker that rank 0 has named. No failure here is final, because that talker may have
  // gone and left its port to any program. This rank then calls rank 0 again, which names another.
  std::optional<Word> follow(const std::string& redirect, Branch& parent) {
    FieldReader in{redirect};
    const TalkerAddress talker = TalkerAddress::read(in);
    call_.callee = talker.ticket;
    goal_ = concat("the rank at ", talker.hosts, " that ", master(), " has named");
    Socket socket = dial(OwnAddresses{}.addresses_to_dial(talker.hosts, talker.port));
    if (!socket.is_open()) return std::nullopt;
    parent = {SecureSocket::client(std::move(socket), meeting_.psk()), goal_};
    return greet(parent, limit_of_a_try());
  }

  const Meeting& meeting_;
  const Network& network_;
  Deadline deadline_;
  std::vector<SocketAddress> addresses_;
  bool is_on_masters_host_;
  Call call_;
  Deadline next_call_;
  std::optional<PortLookup> lookup_;
  /// Open while this rank is its host's talker. The others wait in its queue until it has a parent.
  Socket local_listener_;
  int unanswered_dials_ = 0;
  bool skips_talker_ = false;
  /// What this rank last tried to reach, and why that failed.
  std::string goal_ = master();
  error_code error_ = timed_out();
};

}  // namespace

std::unique_ptr<Exchange> attend_meeting(const Meeting& meeting, const Network& network,
                                         Deadline deadline) {
  return Follower{meeting, network, deadline}.run();
}

}  // namespace halyard::bootstrap
