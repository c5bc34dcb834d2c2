#include "bootstrap/admission.hpp"

#include <sys/epoll.h>

#include <thread>

#include "bootstrap/fields.hpp"
#include "bootstrap/launcher.hpp"
#include "bootstrap/meeting.hpp"
#include "bootstrap/pmi_line.hpp"
#include "bootstrap/stream.hpp"
#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/log.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "net/dialer.hpp"
#include "net/same_user.hpp"

namespace halyard::bootstrap {
namespace {

using namespace std::chrono_literals;

Psk psk_of_ticket(const std::string& secret) { return Psk::derive(secret, "ticket"); }

// Nothing if rank 0 may yet come. Only an invitation has its port before the grow starts.
std::optional<Branch> dial_ticket(const Venue& ticket, Deadline deadline, error_code& error) {
  Socket socket;
  if (ticket.port == 0) {
    error = attempt([&] { socket = Socket::connecting_to(SocketAddress::local(ticket.hosts)); });
    if (error || !leads_to_own_user(socket.number())) return std::nullopt;
    return Branch{SecureSocket::local_client(std::move(socket)), "rank 0"};
  }
  const std::vector<SocketAddress> addresses = addresses_of(ticket.hosts, ticket.port);
  if (addresses.empty()) throw system_error{Error::bad_argument, "the ticket has no address"};
  socket = connect_to_any(addresses, std::min<Deadline>(deadline, Clock::now() + 5s), error);
  if (socket.is_open())
    return Branch{SecureSocket::client(std::move(socket), psk_of_ticket(ticket.secret)), "rank 0"};
  if (is_refusal(error))
    give_up(
        concat("the ticket's invitation at ", ticket.hosts, " port ", ticket.port, " has ended"));
  return std::nullopt;
}

// Nothing if rank 0 hangs up, as it does when it has enough others or its grow has failed.
std::optional<Word> await_assignment(Branch& rank_0, Deadline deadline,
                                     const std::stop_token& stop) try {
  while (Clock::now() < deadline && !stop.stop_requested()) {
    if (std::optional<Word> word = rank_0.try_receive()) return word;
    wait_until_ready(rank_0.socket().number(), POLLIN,
                     std::min<Deadline>(deadline, Clock::now() + kTimeToNoticeStop));
  }
  return std::nullopt;
} catch (const system_error& error) {
  if (error.code() != Error::launcher_failure) throw;
  return std::nullopt;
}

// `find_ticket` gives one with no hosts while there is nobody to call.
Admitted call_until_admitted(const std::function<Venue()>& find_ticket, Deadline deadline,
                             const std::stop_token& stop) {
  error_code error;
  Venue ticket;
  for (; Clock::now() < deadline; std::this_thread::sleep_for(10ms)) {
    throw_if_stopped(stop);
    ticket = find_ticket();
    if (ticket.hosts.empty()) continue;
    std::optional<Branch> rank_0 = dial_ticket(ticket, deadline, error);
    if (!rank_0) continue;
    error = {};
    rank_0->try_send({Word::Kind::hello, ticket.secret});
    const std::optional<Word> word = await_assignment(*rank_0, deadline, stop);
    if (!word) continue;
    Assignment assignment = Assignment::decode(word->body);
    if (word->kind != Word::Kind::welcome || assignment.rank == 0) refuse_damage();
    return {std::move(*rank_0), std::move(assignment)};
  }
  throw system_error{timed_out(), concat("waiting for a grow to take this process in",
                                         error && ticket.port != 0 ? ": " + error.message() : "")};
}

// The launcher may be stopped, and a question that timed out could never be repeated.
Deadline patiently() { return Clock::now() + 24h; }

}  // namespace

Assignment Assignment::decode(std::string_view bytes) {
  FieldReader in{bytes};
  const int size = in.integer();
  const int rank = in.rank(size);
  std::optional<Venue> venue = Venue::parse(in.text());
  if (!venue) refuse_damage();
  return {rank, size, std::move(*venue)};
}

std::string Assignment::encode() const { return record_of(size, rank, venue.text()); }

Admission::Newcomer::Newcomer(Admission& admission, Branch its_branch)
    : branch{std::move(its_branch)},
      watch{admission.poller_, [this, &admission] { admission.read(*this); }} {
  watch.start(branch.socket().number(), EPOLLIN);
}

Admission::Admission(Poller& poller, Socket listener, const Venue& ticket, int count,
                     std::function<void()> on_change)
    : poller_{poller},
      secret_{ticket.secret},
      count_{count},
      on_change_{std::move(on_change)},
      acceptor_{poller,
                std::move(listener),
                [this](std::string_view id) {
                  const Psk own = psk_of_ticket(secret_);
                  return own.id == id ? std::optional{own} : std::nullopt;
                },
                kMostUnnamedCallers,
                [this](HelloAcceptor::Caller& caller) { return read_hello(caller); },
                [this](const error_code& error, Clock::duration) {
                  failure_ = explained(error, "accepting a newcomer: " + error.message());
                  on_change_();
                }} {}

// True once the caller has been taken, or dropped.
bool Admission::read_hello(HelloAcceptor::Caller& caller) try {
  const auto word = read_word(caller.socket, caller.received, caller.address.to_string());
  if (!word) return false;
  // A local socket has proved only the user id.
  if (word->kind != Word::Kind::hello || !same_secret(word->body, secret_))
    give_up("it has another ticket");
  if (missing() > 0) read(newcomers_.emplace_back(*this, Branch{std::move(caller.socket), "it"}));
  return true;
} catch (const system_error& error) {
  log(LogLevel::warn, "dropped a caller while growing: ", error.what());
  return true;
}

void Admission::read(Newcomer& newcomer) {
  on_change_();
  const error_code error = attempt([&] {
    while (const std::optional<Word> word = newcomer.branch.try_receive()) {
      if (!has_assigned_ || word->kind != Word::Kind::report) refuse_damage();
      newcomer.has_joined = true;
    }
  });
  if (!error) return;
  if (has_assigned_) failure_ = explained(Error::peer_lost, "a newcomer has gone half way");
  newcomers_.remove_if([&](const Newcomer& other) { return &other == &newcomer; });
}

void Admission::assign(int size, const Venue& meeting) {
  has_assigned_ = true;
  acceptor_.close();
  for (int rank = size - count_; Newcomer& newcomer : newcomers_)
    newcomer.branch.try_send({Word::Kind::welcome, Assignment{rank++, size, meeting}.encode()});
}

bool Admission::have_all_joined() const {
  return missing() == 0 && std::ranges::all_of(newcomers_, &Newcomer::has_joined);
}

void Admission::tell_all(const Word& word) {
  if (!has_assigned_) return;  // Those call again, and so wait for the next grow.
  for (Newcomer& newcomer : newcomers_) newcomer.branch.try_send(word);
}

Admitted seek_admission(const Venue& ticket, Deadline deadline, const std::stop_token& stop) {
  return call_until_admitted([&] { return ticket; }, deadline, stop);
}

Admitted seek_admission(const Environment& variables, Deadline deadline,
                        const std::stop_token& stop) {
  const auto ask_launcher = [&, ticket = restart_ticket(variables)]() mutable {
    with_pmi_launcher(variables, deadline,
                      [&](Launcher& launcher) { ticket.hosts = launcher.open_grow(patiently()); });
    return ticket;
  };
  return call_until_admitted(ask_launcher, deadline, stop);
}

Venue restart_ticket(const Environment& variables) {
  std::optional<Venue> ticket = Venue::parse(variables.text(kRestartTicketVariable));
  if (!ticket) give_up("rank 0 has no invitation, and halyard-run was not given --restart");
  return std::move(*ticket);
}

Venue venue_for_replacements(const Environment& variables) {
  Venue venue = restart_ticket(variables);
  venue.hosts += concat('/', random_token());
  return venue;
}

void call_replacements(const Environment& variables, const Venue& venue, int count,
                       const std::stop_token& stop) {
  with_pmi_launcher(variables, patiently(), [&](Launcher& /*launcher*/) {
    tell_halyard_run("open_grow name=" + venue.hosts);
  });
  const error_code error = attempt([&] {
    for (;;) {
      // The replacements mostly come sooner, and the launcher is then not asked at all.
      std::this_thread::sleep_for(100ms);
      if (stop.stop_requested()) return;
      with_pmi_launcher(variables, patiently(), [&](Launcher& launcher) {
        if (const int spare = launcher.spare_ranks(patiently()); spare < count)
          give_up(
              concat("halyard-run has ", spare, " replacements left, and the grow needs ", count));
      });
    }
  });
  tell_halyard_run("close_grow name=" + venue.hosts);
  if (error) throw system_error{error};
}

}  // namespace halyard::bootstrap
