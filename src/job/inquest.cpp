#include "job/inquest.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/asio_errors.hpp"
#include "net/tcp.hpp"

namespace halyard::job {

// The rank counts as gone after this many ticks without a connection. Its host gets longer, because
// all its ranks are at stake. Time in which the worker is not polled counts as one tick.
constexpr int kTicksToConnect = 15;
constexpr std::chrono::milliseconds kTick{20};

Inquest::Inquest(Poller& poller, const Settings& settings, Contact for_notes, Words words,
                 std::function<void(Finding)> on_finding)
    : poller_{poller},
      peer_timeout_{settings.peer_timeout},
      words_{std::move(words)},
      on_finding_{std::move(on_finding)},
      answer_{poller, [this] { read_answer(); }} {
  poller.start_timer(next_tick_, kTick);
  dialer_ = std::make_unique<RankDialer>(
      poller, std::min(settings.connect_timeout, settings.peer_timeout), std::move(for_notes),
      Clock::duration{},
      [this](const error_code& error, Socket socket, const SocketAddress& /*address*/) {
        on_dialled(error, std::move(socket));
      });
}

void Inquest::on_tick() {
  ++ticks_ == kTicksToConnect ? on_finding_(Finding::gone) : poller_.start_timer(next_tick_, kTick);
}

void Inquest::on_dialled(const error_code& error, Socket socket) {
  next_tick_.stop_timer();
  dialer_ = nullptr;
  if (error)
    return finish(is_refusal(error) || lacks_descriptors(error) ? Finding::gone : Finding::silent);
  if (words_.question.empty()) return finish(Finding::gone);
  socket_ = std::move(socket);
  tcp::keep_alive(socket_, peer_timeout_);
  if (socket_.write(ConstView{words_.question}.as_span())) return finish(Finding::gone);
  answer_.start(socket_.number(), EPOLLIN);
}

// A rank that computes answers late, but it is not dead.
void Inquest::read_answer() {
  std::array<std::byte, 64> bytes{};
  error_code error;
  heard_ += ConstView{bytes.data(), socket_.read(bytes, error)}.as_string();
  if (heard_ == words_.expulsion) return finish(Finding::expelled);
  if (error || heard_.size() >= words_.expulsion.size())
    finish(error == timed_out() ? Finding::silent : Finding::gone);
}

void Inquest::finish(Finding finding) {
  answer_.stop();
  socket_ = {};
  on_finding_(finding);
}

}  // namespace halyard::job
