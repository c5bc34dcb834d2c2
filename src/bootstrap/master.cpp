// Rank 0's part in a meeting.

#include <deque>
#include <thread>

#include "bootstrap/hub.hpp"
#include "bootstrap/port_lookup.hpp"
#include "bootstrap/tree.hpp"
#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/text.hpp"
#include "net/same_user.hpp"
#include "net/tcp.hpp"

namespace halyard::bootstrap {
namespace {

// A rank that asks for rank 0's port may hold the UDP port for a moment, as its own end.
Socket bind_patiently(const SocketAddress& address) {
  const Deadline limit = Clock::now() + std::chrono::seconds{1};
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds{10})) {
    try {
      return Socket::bound_to(address, SOCK_DGRAM);
    } catch (const system_error& error) {
      if (error.code() != boost::system::errc::address_in_use || Clock::now() >= limit) throw;
    }
  }
}

class Master {
 public:
  Master(const Meeting& meeting, Deadline deadline)
      : meeting_{meeting}, deadline_{deadline}, roll_{meeting.attempt, meeting.size} {}

  std::unique_ptr<Exchange> run() {
    const SocketAddress address = own_address();
    // The local socket opens first, so that no rank of this host needs the key.
    Socket local;
    const error_code no_local = attempt([&] {
      if (user_id_is_proof())
        local = Socket::listening_at(name_beside(address, meeting_.local_purpose()));
    });
    Hub hub{poller_,
            meeting_,
            0,
            std::move(local),
            listen(address, address.is_loopback() && !no_local),
            [&](const Call& call) { return place(call, hub.talkers()); }};
    try {
      CallbackTimer next_check{[] {}};
      poller_.run_until([&] {
        poller_.start_timer(next_check, kTimeToNoticeStop);
        return has_everyone(hub);
      });
      announcer_.reset();
      return std::make_unique<Tree>(0, meeting_.size, std::nullopt, hub.start(nullptr, deadline_));
    } catch (const system_error& error) {
      hub.tell_all({Word::Kind::failure, "rank 0 says: " + explained(error).message()});
      throw;
    }
  }

 private:
  struct Vacancy {
    TalkerAddress talker;
    int places = kTalkersPerParent;
  };

  // Only loopback if that is given as a number. A name is not enough: a host's own name may resolve
  // to loopback on that host alone.
  [[nodiscard]] SocketAddress own_address() const {
    if (meeting_.listener) return meeting_.listener->local_address();
    const auto numeric = resolve(meeting_.address, Lookup::numeric_only);
    if (!numeric.empty() && numeric.front().is_loopback()) return numeric.front();
    return resolve({"::", meeting_.address.port}, Lookup::numeric_only).at(0);
  }

  // If `is_optional`, the ranks of this host can do with the local socket.
  [[nodiscard]] Socket listen(const SocketAddress& address, bool is_optional) try {
    if (meeting_.listener) return std::move(*meeting_.listener);
    const std::uint16_t port = meeting_.is_port_borrowed ? 0 : address.port();
    // Makes the key file, for other hosts to copy. A caller's proof reports a failure.
    if (!address.is_loopback()) std::ignore = attempt([&] { std::ignore = meeting_.psk(); });
    Socket listener = address.is_loopback() ? Socket::listening_at(address.with_port(port))
                                            : listen_at(concat("*:", port));
    // A caller that is accepted before its first bytes looks like a stranger, and may be dropped.
    tcp::defer_accept(listener, std::chrono::seconds{3});
    if (meeting_.is_port_borrowed) {
      const SocketAddress bound = listener.local_address();
      announcer_.emplace(poller_, bind_patiently(bound.with_port(address.port())), bound.port());
    }
    return listener;
  } catch (const system_error& error) {
    using boost::system::errc::errc_t;
    // The kernel may have given the UDP port to any program, since torch reserves only TCP's.
    if (is_optional && (error.code() == errc_t::address_not_available ||
                        (meeting_.is_port_borrowed && error.code() == errc_t::address_in_use)))
      return {};
    give_up(concat("rank 0 cannot listen at ", meeting_.where(), ": ", error.code().message(),
                   meeting_.is_from_variables ? "; HALYARD_MASTER_PORT can name another" : ""));
  }

  // A talker is only sent to one that has called before it, so the tree has no cycle.
  std::optional<TalkerAddress> place(const Call& call, int own_talkers) {
    if (call.last_ticket != 0) {
      std::erase_if(vacancies_, [&](const Vacancy& vacancy) {
        return vacancy.talker.ticket == call.last_ticket ||
               vacancy.talker.ticket == call.last_callee;
      });
    }
    std::optional<TalkerAddress> parent;
    if (own_talkers >= kTalkersPerParent && !vacancies_.empty()) {
      parent = vacancies_.front().talker;
      if (--vacancies_.front().places == 0) vacancies_.pop_front();
    }
    if (call.caller.port != 0) vacancies_.push_back({call.caller});
    return parent;
  }

  void update_roll(Hub& hub, Deadline now) {
    do {
      roll_.note(hub.take_news(), now);
      if (roll_.is_superseded()) {
        // The others call again, and find this rank's successor.
        hub.tell_all({Word::Kind::call_again});
        give_up("a later attempt of this job has started");
      }
      for (const auto& [ticket, reason] : roll_.take_refusals(now)) hub.refuse(ticket, reason);
    } while (hub.has_news());
  }

  bool has_everyone(Hub& hub) {
    const Deadline now = Clock::now();
    const bool can_wait = now < deadline_;
    if (meeting_.stop.stop_requested()) {
      hub.tell_all({Word::Kind::call_again});  // They may have come for this rank's next join.
      throw system_error{aborted()};
    }
    update_roll(hub, now);
    if (can_wait && !roll_.is_complete(now, can_wait)) return false;
    // A rank that has just given up or been killed must not count.
    hub.catch_up();
    update_roll(hub, now);
    if (roll_.is_complete(now, can_wait)) return true;
    if (can_wait) return false;
    throw system_error{timed_out(),
                       concat("waiting at ", meeting_.where(), " for ", roll_.missing(),
                              hub.last_mismatch(), meeting_.advice())};
  }

  const Meeting& meeting_;
  Deadline deadline_;
  Roll roll_;
  /// The talkers that can take more, in the order of their calls.
  std::deque<Vacancy> vacancies_;
  Poller poller_;
  std::optional<PortAnnouncer> announcer_;
};

}  // namespace

std::unique_ptr<Exchange> hold_meeting(const Meeting& meeting, Deadline deadline) {
  return Master{meeting, deadline}.run();
}

}  // namespace halyard::bootstrap
