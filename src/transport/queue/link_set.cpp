#include "transport/queue/link_set.hpp"

#include <sys/epoll.h>

#include <bit>
#include <cstring>

#include "transport/queue/link.hpp"

namespace halyard::queues {
namespace {

// A mark costs both sides a few cache misses, so this many links are polled however idle they are.
constexpr std::size_t kAlwaysHot = 4;
constexpr unsigned kPollsUntilIdle = 1024;
// Far longer than a processor can keep a store to itself.
constexpr Clock::duration kTimeToLastLook = std::chrono::milliseconds{2};

}  // namespace

LinkSet::LinkSet(Loop& loop, Layout layout, int own_rank, OnCaller on_caller)
    : marks_{layout.marks(own_rank)},
      loop_{loop},
      layout_{std::move(layout)},
      own_rank_{own_rank},
      on_caller_{std::move(on_caller)},
      links_(static_cast<std::size_t>(layout_.ranks())),
      doorbell_watch_{loop.poller(), [this] { doorbell_.silence(); }} {
  hot_.reserve(links_.size());
  auto& name = layout_.inbox(own_rank).doorbell;
  doorbell_.name().copy(name.data(), name.size());
  doorbell_watch_.start(doorbell_.descriptor(), EPOLLIN);
  if (links_.size() > 1) loop_.keep_polling(*this);
}

void LinkSet::add(Link& link) {
  links_[static_cast<std::size_t>(link.rank_)] = &link;
  loop_.keep_polling(*this);
  heat(link);
}

void LinkSet::remove(Link& link) {
  links_[static_cast<std::size_t>(link.rank_)] = nullptr;
  std::erase(hot_, &link);
}

void LinkSet::heat(Link& link) {
  if (std::exchange(link.activity_, Link::Activity::active) == Link::Activity::cold)
    hot_.push_back(&link);
}

[[gnu::noinline]] void LinkSet::mark(int rank) const {
  const auto own = static_cast<std::size_t>(own_rank_);
  layout_.marks(rank)[own / Layout::kMarksPerWord] |= std::uint64_t{1}
                                                      << (own % Layout::kMarksPerWord);
  Inbox& inbox = layout_.inbox(rank);
  const auto& name = inbox.doorbell;
  inbox.sleeps.ring_if_raised(
      [&] { doorbell_.ring({name.data(), ::strnlen(name.data(), name.size())}); });
}

bool LinkSet::take_marks() {
  bool has_any = false;
  for (Word& word : marks_) {
    if (word == 0) [[likely]]
      continue;
    has_any = true;
    const auto first = static_cast<std::size_t>(&word - marks_.data()) * Layout::kMarksPerWord;
    for (std::uint64_t bits = word.exchange(0); bits != 0; bits &= bits - 1)
      on_mark(static_cast<int>(first) + std::countr_zero(bits));
  }
  return has_any;
}

[[gnu::noinline]] void LinkSet::on_mark(int rank) {
  if (rank >= layout_.ranks()) return;
  Link* const& link = links_[static_cast<std::size_t>(rank)];
  if (link == nullptr && on_caller_) on_caller_(rank);
  if (link == nullptr) return;
  heat(*link);
  link->read_control();
}

[[gnu::flatten]] bool LinkSet::poll() {
  // A mark counts, because the loop must not sleep before it has asked that peer for another.
  unsigned events = take_marks() ? 1 : 0;
  for (Link* link : hot_) events += link->make_progress(true);
  if (hot_.size() > kAlwaysHot && ++polls_ % kPollsUntilIdle == 0) [[unlikely]]
    ask_idle_links_for_marks();
  return events != 0;
}

void LinkSet::catch_up() {
  constexpr int most_polls = 4096;
  take_marks();
  for (Link* link : hot_) {
    for (int polls = 0; polls < most_polls && link->poll() != 0; ++polls) {
    }
  }
}

[[gnu::noinline]] void LinkSet::ask_idle_links_for_marks() {
  const Clock::time_point now = Clock::now();
  for (Link* link : hot_) {
    if (link->activity_ == Link::Activity::idle) ask_for_marks(*link, now);
    if (link->activity_ == Link::Activity::active) link->activity_ = Link::Activity::idle;
  }
}

void LinkSet::ask_for_marks(Link& link, Clock::time_point now) {
  link.activity_ = Link::Activity::cooling;
  link.asked_at_ = now;
  ++link.own_.requests_for_mark;
  if (!last_look_.timer_runs()) loop_.poller().start_timer(last_look_, kTimeToLastLook);
}

void LinkSet::ask_for_wake_up() {
  const Clock::time_point now = Clock::now();
  for (Link* link : hot_) {
    if (link->activity_ != Link::Activity::cooling) ask_for_marks(*link, now);
  }
  layout_.inbox(own_rank_).sleeps.raise();
}

void LinkSet::cool_links() {
  const Clock::time_point long_ago = Clock::now() - (kTimeToLastLook / 2);
  bool is_due_again = false;
  for (std::size_t i = hot_.size(); i-- != 0;) {
    Link& link = *hot_[i];
    link.make_progress(false);
    if (link.activity_ != Link::Activity::cooling) continue;
    is_due_again |= link.asked_at_ > long_ago;
    if (link.asked_at_ > long_ago || hot_.size() <= kAlwaysHot) continue;
    link.activity_ = Link::Activity::cold;
    hot_.erase(hot_.begin() + static_cast<std::ptrdiff_t>(i));
  }
  if (is_due_again) loop_.poller().start_timer(last_look_, kTimeToLastLook);
}

// A caller marks and then checks `has_closed`, so either it sees that, or this sees its mark.
void LinkSet::close() {
  if (!on_caller_ || layout_.is_inherited()) return;
  layout_.inbox(own_rank_).has_closed = true;
  on_caller_ = [this](int rank) { mark(rank); };
  take_marks();
  on_caller_ = nullptr;
}

}  // namespace halyard::queues
