#include "transport/socket/link_set.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <utility>

#include "transport/socket/link.hpp"

namespace halyard::sockets {
namespace {

constexpr std::size_t kMostHot = 3;
constexpr unsigned kEventsPerWait = 32;

// Handlers run between the loop's steps. If one step reads much more than this, the first messages
// have left the core's caches before their handlers get them.
constexpr std::size_t kBytesPerStep = std::size_t{64} << 10U;

// After this many full waits in a row, links are queueing for their turn. A hot one would jump that
// queue.
constexpr unsigned kFullWaitsInCrowd = 8;

// An event counts as recent for this many polls: a millisecond or more.
constexpr std::uint64_t kRecent = 4096;

// While only hot links have had recent events, the others are polled this much less often.
constexpr std::uint64_t kPollsPerColdPoll = 32;

}  // namespace

LinkSet::LinkSet(Loop& loop)
    : EventSource{loop},
      epoll_{::epoll_create1(EPOLL_CLOEXEC), "no descriptor for polling sockets; see ulimit -n"},
      time_{kRecent} {
  hot_.reserve(kMostHot);
  poll_ = [](void* self) { return static_cast<LinkSet*>(self)->poll_links(); };
  poll_argument_ = this;
  join_loop(epoll_.number(), true);
}

bool LinkSet::control(int operation, Link& link) const {
  epoll_event event{.events = EPOLLIN | (link.waits_for_room_ ? EPOLLOUT : 0U), .data = {&link}};
  return ::epoll_ctl(epoll_.number(), operation, link.socket_.number(), &event) == 0;
}

void LinkSet::add(Link& link) {
  if (!cool(link)) throw system_error{last_system_error(), "epoll_ctl"};
  touch();
}

void LinkSet::remove(Link& link) {
  if (std::exchange(link.place_, Link::Place::none) == Link::Place::cold) {
    control(EPOLL_CTL_DEL, link);
    --cold_;
  }
  std::erase(hot_, &link);
}

void LinkSet::update(Link& link) {
  if (link.place_ == Link::Place::cold) control(EPOLL_CTL_MOD, link);
}

void LinkSet::heat(Link& link) {
  remove(link);
  link.place_ = Link::Place::hot;
  hot_.push_back(&link);
}

// Moves the link into the epoll set. If the kernel has no room for it there, it stays as it is.
bool LinkSet::cool(Link& link) {
  if (!control(EPOLL_CTL_ADD, link)) return false;
  remove(link);
  link.place_ = Link::Place::cold;
  ++cold_;
  return true;
}

unsigned LinkSet::poll_links() {
  ++time_;
  unsigned events = 0;
  // Backwards, because a link may leave the list.
  for (std::size_t i = hot_.size(); i-- != 0;) {
    Link& link = *hot_[i];
    if (full_waits_ >= kFullWaitsInCrowd && cool(link)) continue;
    if (const unsigned count = link.make_progress(); count != 0) {
      events += count;
      link.last_event_ = time_;
    } else if (time_ - link.last_event_ > kRecent) {
      cool(link);
    }
  }
  const bool are_cold_due =
      hot_.empty() || time_ - last_cold_event_ < kRecent || time_ % kPollsPerColdPoll == 0;
  return events + (cold_ != 0 && are_cold_due ? poll_cold_links(links_for_this_step()) : 0);
}

// Expects each link to have as much as those of the last wait had. The loop skips the sockets in
// most steps while it has faster sources, so those steps' allowance is added. A second poll in one
// step comes from `catch_up`, which runs no handlers and so gets no limit.
unsigned LinkSet::links_for_this_step() {
  const unsigned steps = loop().steps() - std::exchange(last_step_, loop().steps());
  if (steps == 0 || links_read_ == 0 || bytes_read_ == 0) return kEventsPerWait;
  const std::size_t fitting = kBytesPerStep * steps * links_read_ / bytes_read_;
  return static_cast<unsigned>(std::clamp<std::size_t>(fitting, 1, kEventsPerWait));
}

// Each ready link counts as an event, so that the loop does not sleep on one that has become hot.
unsigned LinkSet::poll_cold_links(unsigned most) {
  std::array<epoll_event, kEventsPerWait> ready;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const int count = ::epoll_wait(epoll_.number(), ready.data(), static_cast<int>(most), 0);
  full_waits_ = std::cmp_equal(count, most) ? std::min(full_waits_ + 1, kFullWaitsInCrowd) : 0;
  if (count <= 0) return 0;
  bytes_read_ = 0;
  links_read_ = static_cast<unsigned>(count);
  for (const epoll_event& event : std::span{ready}.first(static_cast<std::size_t>(count))) {
    Link& link = *static_cast<Link*>(event.data.ptr);
    link.make_progress();
    const bool is_busy = time_ - std::exchange(link.last_event_, time_) < kRecent;
    if (is_busy && hot_.size() < kMostHot && full_waits_ < kFullWaitsInCrowd &&
        link.place_ == Link::Place::cold) {
      heat(link);
    } else {
      last_cold_event_ = time_;
    }
  }
  return static_cast<unsigned>(count);
}

// epoll serves ready links in turn, so the bound reaches each of them.
void LinkSet::poll_neglected() {
  for (std::size_t waits = (cold_ / kEventsPerWait) + 1; cold_ != 0 && waits != 0; --waits) {
    const unsigned events = poll_cold_links(kEventsPerWait);
    if (events != 0) touch();
    if (events < kEventsPerWait) return;
  }
}

bool LinkSet::arm() {
  time_ += kRecent;
  while (!hot_.empty()) {
    if (!cool(*hot_.back())) return false;
  }
  return true;
}

void LinkSet::catch_up() {
  constexpr int most_polls = 256;
  last_cold_event_ = time_;
  for (int polls = 0; polls < most_polls && poll_links() != 0; ++polls) touch();
}

}  // namespace halyard::sockets
