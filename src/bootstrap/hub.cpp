#include "bootstrap/hub.hpp"

#include <sys/epoll.h>

#include <algorithm>

#include "core/explained.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

namespace halyard::bootstrap {

Hub::Child::Child(Hub& hub, Branch its_branch, Ticket its_ticket)
    : branch{std::move(its_branch)},
      ticket{its_ticket},
      tickets{ticket},
      watch{hub.poller_, [this, &hub] { hub.read(*this); }} {
  watch.start(branch.socket().number(), EPOLLIN);
}

Hub::Hub(Poller& poller, const Meeting& meeting, Ticket ticket, Socket local_listener,
         Socket listener, Redirect redirect)
    : poller_{poller},
      meeting_{meeting},
      ticket_{ticket},
      redirect_{std::move(redirect)},
      local_acceptor_{accept_at(std::move(local_listener))},
      acceptor_{accept_at(std::move(listener))} {}

HelloAcceptor Hub::accept_at(Socket listener) {
  return {poller_,
          std::move(listener),
          [this](std::string_view id) { return find_key(id); },
          kMostUnnamedCallers,
          [this](HelloAcceptor::Caller& caller) { return read_hello(caller); },
          [](const error_code& error, Clock::duration) { throw system_error{error, "accept"}; }};
}

std::optional<Psk> Hub::find_key(std::string_view id) {
  Psk own;
  no_key_ = attempt([&] { own = meeting_.psk(); });
  return no_key_ || own.id != id ? std::nullopt : std::optional{own};
}

// True once the caller has been answered, or dropped.
bool Hub::read_hello(HelloAcceptor::Caller& caller) try {
  const auto word =
      read_word(caller.socket, caller.received, "the caller at " + caller.address.to_string());
  if (!word) return false;
  if (word->kind != Word::Kind::hello) refuse_damage();
  const Call call = Call::decode(word->body);
  answer(call, {std::move(caller.socket), concat("rank ", call.attempt.rank)});
  return true;
} catch (const system_error& error) {
  log(LogLevel::warn, "dropped a caller at ", meeting_.where(), ": ", error.what());
  // A stranger must not be able to end the join, so this is only said if a rank stays away.
  if (error.code() == Error::wrong_key || error.code() == Error::version_mismatch) {
    const error_code cause = error.code() == Error::wrong_key && no_key_ ? no_key_ : error.code();
    last_mismatch_ = concat("; ", caller.address.host(), " was refused: ", cause.message());
  }
  return true;
}

void Hub::answer(const Call& call, Branch branch) {
  const bool is_local = branch.socket().is_local();
  if (call.job != meeting_.job || call.attempt.rank < 1 || call.attempt.rank >= meeting_.size ||
      (!is_local && call.callee != ticket_)) {
    branch.try_send(
        {Word::Kind::refusal,
         record_of(call.caller.ticket,
                   concat("it expects other ranks of a job of ", meeting_.size,
                          meeting_.is_from_variables ? "" : ", with its name and key"))});
    return;
  }
  if (const auto talker = redirect_ && !is_local ? redirect_(call) : std::nullopt) {
    branch.try_send({Word::Kind::redirect, talker->encode()});
    return;
  }
  if (!branch.try_send({Word::Kind::welcome, record_of(meeting_.attempt.rank)})) return;
  children_.emplace_back(*this, std::move(branch), call.caller.ticket);
  news_.arrivals.emplace_back(call.caller.ticket, call.attempt);
}

void Hub::read(Child& child) try {
  while (const std::optional<Word> word = child.branch.try_receive()) {
    if (word->kind != Word::Kind::report) refuse_damage();
    const Report report = Report::decode(word->body, meeting_.size);
    for (const auto& arrival : report.arrivals) {
      if (child.tickets.insert(arrival.first).second) news_.arrivals.push_back(arrival);
    }
    for (const Ticket ticket : report.departures) {
      if (child.tickets.erase(ticket) != 0) news_.departures.push_back(ticket);
    }
  }
} catch (const system_error&) {
  drop(child);  // It has given up or been killed, and may call again.
}

void Hub::drop(const Child& child) {
  news_.departures.insert(news_.departures.end(), child.tickets.begin(), child.tickets.end());
  children_.remove_if([&](const Child& other) { return &other == &child; });
}

void Hub::catch_up() {
  for (auto next = children_.begin(); next != children_.end();) read(*next++);
}

int Hub::talkers() const {
  return static_cast<int>(std::ranges::count_if(
      children_, [](const Child& child) { return !child.branch.socket().is_local(); }));
}

void Hub::refuse(Ticket ticket, std::string_view reason) {
  const auto child = std::ranges::find_if(
      children_, [&](const Child& each) { return each.tickets.contains(ticket); });
  if (child == children_.end()) return;
  const bool is_told = child->branch.try_send({Word::Kind::refusal, record_of(ticket, reason)});
  if (!is_told || child->ticket == ticket) drop(*child);
}

void Hub::tell_all(const Word& word) {
  for (Child& child : children_) child.branch.try_send(word);
}

std::vector<Branch> Hub::start(const std::set<Ticket>* admitted, Deadline deadline) {
  // The local socket closes last, so that no rank of this host needs the key.
  acceptor_.close();
  local_acceptor_.close();
  const auto is_admitted = [&](Ticket ticket) {
    return admitted == nullptr || admitted->contains(ticket);
  };
  std::vector<Branch> branches;
  for (Child& child : children_) {
    if (!is_admitted(child.ticket)) continue;
    Word word{Word::Kind::start};
    for (const Ticket ticket : child.tickets) {
      if (is_admitted(ticket)) append_field(word.body, ticket);
    }
    child.branch.send(word, deadline);
    child.watch.stop();
    branches.push_back(std::move(child.branch));
  }
  children_.clear();
  return branches;
}

}  // namespace halyard::bootstrap
