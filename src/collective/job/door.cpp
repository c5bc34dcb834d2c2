#include "collective/job/door.hpp"

#include <sys/epoll.h>

#include <array>
#include <utility>

#include "core/explained.hpp"
#include "core/log.hpp"
#include "protocol/wire.hpp"

namespace halyard::collective {
namespace {

using namespace std::chrono_literals;

using Knock = std::array<std::byte, 12>;

constexpr auto kHeadStart = 100ms;
constexpr auto kRetryAfterFailure = 100ms;

// Beyond one for each rank, whose knock may come late because it is busy.
constexpr int kMostStrangers = 64;

}  // namespace

std::shared_ptr<Dial> Dial::start(messaging::Engine& engine, const Card& card, int own_rank,
                                  OnDone on_done) {
  auto dial = std::make_shared<Dial>(engine, card, own_rank, std::move(on_done));
  engine.adopt(dial);
  dial->try_next();
  return dial;
}

Dial::Dial(messaging::Engine& engine, Card card, int own_rank, OnDone on_done)
    : engine_{engine},
      card_{std::move(card)},
      own_rank_{own_rank},
      on_done_{std::move(on_done)},
      next_{[this] { on_timer(); }},
      limit_{[this] { on_limit(); }} {}

Dial::Attempt::Attempt(Dial& dial, const SocketAddress& its_address, OnResult on_result)
    : address{its_address},
      socket{Socket::connecting_to(address)},
      watch{dial.engine_.loop().poller(), [this, &dial, on_result] { (dial.*on_result)(*this); }} {
  watch.start(socket.number(), EPOLLOUT);
}

void Dial::try_next() {
  // For each address anew, because the worker may not have been polled since the last one.
  engine_.loop().poller().start_timer(limit_, engine_.settings().connect_timeout);
  if (card_.addresses.empty()) return note_failure({ENETUNREACH, boost::system::system_category()});
  try {
    attempts_.push_back(
        std::make_unique<Attempt>(*this, card_.addresses[started_++], &Dial::on_result));
    engine_.loop().poller().start_timer(next_, kHeadStart);
  } catch (const system_error& error) {
    note_failure(error.code());
  }
}

void Dial::on_timer() {
  if (failed_ >= card_.addresses.size()) return finish(error_, {}, {});
  started_ < card_.addresses.size() ? try_next() : probe_hosts();
}

void Dial::probe_hosts() {
  engine_.loop().poller().start_timer(limit_, engine_.settings().connect_timeout);
  probes_.clear();
  for (const auto& pending : attempts_) {
    if (!pending->socket.is_open()) continue;
    // A probe that cannot be made is one that gets no answer.
    std::ignore = attempt([&] {
      probes_.push_back(std::make_unique<Attempt>(
          *this, with_port(pending->address, card_.side_ports.refusing), &Dial::on_probe));
    });
  }
}

void Dial::on_probe(Attempt& probe) {
  probe.watch.stop();
  host_answers_ |= is_refusal(probe.socket.connect_result());
}

// A busy rank accepts nobody, and once its queue is full, its kernel ignores further callers.
void Dial::on_limit() {
  if (!std::exchange(host_answers_, false)) return finish(error_ ? error_ : timed_out(), {}, {});
  attempts_.clear();
  probes_.clear();
  started_ = failed_ = 0;
  error_ = {};
  try_next();
}

void Dial::on_result(Attempt& attempt) {
  attempt.watch.stop();
  Knock knock{};
  protocol::WireWriter out{knock.data()};
  out.put(card_.secret);
  out.put(static_cast<std::uint32_t>(own_rank_));
  error_code error = attempt.socket.connect_result();
  if (!error) error = attempt.socket.write(knock);
  Socket socket = std::move(attempt.socket);
  if (error) return note_failure(error);
  finish({}, std::move(socket), attempt.address);
}

// A refusal tells most: the host is there, and the rank is not.
void Dial::note_failure(const error_code& error) {
  if (!error_ || is_refusal(error)) error_ = error;
  ++failed_;
  engine_.loop().poller().start_timer(next_, 0s);
}

void Dial::finish(const error_code& error, Socket socket, const SocketAddress& address) {
  shut_down();
  on_done_(error, std::move(socket), address);
}

void Dial::shut_down() {
  for (const auto& attempt : attempts_) {
    attempt->watch.stop();
    attempt->socket = Socket{};
  }
  probes_.clear();
  next_.stop_timer();
  limit_.stop_timer();
  engine_.retire(*this);
}

class Door::Caller final : public messaging::Resource {
 public:
  Caller(Door& door, Socket socket, const SocketAddress& address)
      : door_{door},
        socket_{std::move(socket)},
        address_{address},
        watch_{door.engine_.loop().poller(), [this] { listen(); }} {
    watch_.start(socket_.number(), EPOLLIN);
  }

  void shut_down() override {
    if (socket_.is_open()) leave();
  }

 private:
  Socket leave() {
    watch_.stop();
    std::erase(door_.callers_, this);
    door_.engine_.retire(*this);
    return std::move(socket_);
  }

  void listen() {
    error_code error;
    heard_ += socket_.read(std::span{knock_}.subspan(heard_), error);
    if (error) return shut_down();
    if (heard_ < knock_.size()) return;
    protocol::WireReader in{knock_};
    const bool knows_secret = in.take<std::uint64_t>() == door_.secret_;
    const auto rank = in.take<std::uint32_t>();
    if (knows_secret && std::cmp_less(rank, door_.ranks_)) {
      return door_.on_knock_(static_cast<int>(rank), leave(), address_);
    }
    log(LogLevel::warn, "dropped ", address_.to_string(), ": it is no rank of this job");
    shut_down();
  }

  Door& door_;
  Socket socket_;
  SocketAddress address_;
  messaging::Watch watch_;
  Knock knock_{};
  std::size_t heard_ = 0;
};

Door::Door(messaging::Engine& engine, Socket listener, std::uint64_t secret, int ranks,
           OnKnock on_knock, OnStuck on_stuck)
    : engine_{engine},
      listener_{std::move(listener)},
      secret_{secret},
      ranks_{ranks},
      on_knock_{std::move(on_knock)},
      on_stuck_{std::move(on_stuck)},
      watch_{engine.loop().poller(), [this] { accept(); }},
      retry_{[this] { watch_.start(listener_.number(), EPOLLIN); }} {
  if (listener_.is_open()) watch_.start(listener_.number(), EPOLLIN);
}

void Door::accept() {
  try {
    SocketAddress address;
    Socket socket = listener_.accept(address);
    failures_ = 0;
    if (!socket.is_open()) return;
    if (std::ssize(callers_) >= ranks_ + kMostStrangers) callers_.front()->shut_down();
    const auto caller = std::make_shared<Caller>(*this, std::move(socket), address);
    engine_.adopt(caller);
    callers_.push_back(caller.get());
  } catch (const system_error& error) {
    log(LogLevel::error, "cannot accept another rank: ", error.code().message());
    watch_.start(listener_.number(), 0);
    engine_.loop().poller().start_timer(retry_, kRetryAfterFailure);
    if (++failures_ * kRetryAfterFailure > engine_.settings().connect_timeout)
      on_stuck_(error.code());
  }
}

void Door::close() {
  watch_.stop();
  retry_.stop_timer();
  listener_ = Socket{};
  while (!callers_.empty()) callers_.back()->shut_down();
}

}  // namespace halyard::collective
