#include "net/host_watch.hpp"

#include <utility>

namespace halyard {
namespace {

constexpr int kLooksPerTimeout = 8;

}  // namespace

HostWatch::HostWatch(Poller& poller, const Socket& socket, Clock::duration timeout,
                     std::function<void()> on_lost)
    : poller_{poller}, socket_{socket}, timeout_{timeout}, on_lost_{std::move(on_lost)} {
  tcp::keep_alive(socket, timeout);
  tcp::tolerate_shut_window(socket, timeout);
}

void HostWatch::start() { poller_.start_timer(timer_, timeout_ / kLooksPerTimeout); }

void HostWatch::look() {
  const tcp::State now = tcp::state_of(socket_);
  const tcp::State before = std::exchange(last_, now);
  const bool is_silent = now.segments_received == before.segments_received &&
                         (now.is_retransmitting || now.has_unanswered_probe);
  // A path that drops only large packets lets the host be heard.
  const bool loses_data = now.is_retransmitting && now.is_window_open &&
                          now.bytes_acknowledged == before.bytes_acknowledged;
  looks_with_no_answer_ = is_silent || loses_data ? looks_with_no_answer_ + 1 : 0;
  if (looks_with_no_answer_ == kLooksPerTimeout) return on_lost_();
  if (tcp::unacknowledged_bytes(socket_) != 0) start();
}

}  // namespace halyard
