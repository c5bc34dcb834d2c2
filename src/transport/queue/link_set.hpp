#pragma once

#include <functional>
#include <vector>

#include "net/local_sockets.hpp"
#include "progress/loop.hpp"
#include "transport/queue/layout.hpp"

namespace halyard::queues {

class Link;

/// Polls a rank's queue links. It reads the queues of recently active peers directly. Any other
/// peer sets a mark when it writes, so that idle peers cost nothing, and rings a doorbell if this
/// rank sleeps.
///
/// A peer checks whether it must mark without a fence after its write, which would cost every
/// message. So a write can miss a request for marks that is made in the same instant, and a link is
/// polled once more a little later.
class LinkSet final : private Polled {
 public:
  /// Makes the link to a rank that has opened its side.
  using OnCaller = std::function<void(int rank)>;

  /// Throws a system error.
  LinkSet(Loop& loop, Layout layout, int own_rank, OnCaller on_caller);
  LinkSet(const LinkSet&) = delete;
  LinkSet& operator=(const LinkSet&) = delete;
  ~LinkSet() = default;

  [[nodiscard]] Loop& loop() const { return loop_; }
  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] int own_rank() const { return own_rank_; }

  void add(Link& link);
  void remove(Link& link);
  /// Polls the link directly from now on.
  void heat(Link& link);
  /// Makes `rank` look at its link to this one.
  void mark(int rank) const;

  /// Reads the marks, and so makes the links to the ranks that have called. False if there were
  /// none.
  bool take_marks();
  /// Delivers what has arrived. The work is bounded, so a peer that keeps sending cannot hold it
  /// up.
  void catch_up();
  /// Makes no more links, and ends those that other ranks have opened in vain.
  void close();

 private:
  bool poll() override;
  void ask_for_wake_up() override;
  void on_mark(int rank);
  void ask_idle_links_for_marks();
  void ask_for_marks(Link& link, Clock::time_point now);
  void cool_links();

  std::vector<Link*> hot_;
  std::span<Word> marks_;
  unsigned polls_ = 0;
  Loop& loop_;
  Layout layout_;
  int own_rank_;
  OnCaller on_caller_;
  /// By rank. Null if there is none.
  std::vector<Link*> links_;
  Doorbell doorbell_;
  Watch doorbell_watch_;
  CallbackTimer last_look_{[this] { cool_links(); }};
};

}  // namespace halyard::queues
