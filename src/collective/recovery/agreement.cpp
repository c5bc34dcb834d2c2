#include "collective/recovery/agreement.hpp"

#include <algorithm>
#include <iterator>

namespace halyard::collective {

Agreement::Outgoing Agreement::contribute(Value own) {
  own_ = std::move(own);
  Outgoing out;
  advance(out);
  return out;
}

Agreement::Outgoing Agreement::note_absent(const Ranks& ranks) {
  widen_view(ranks);
  Outgoing out;
  advance(out);
  return out;
}

Agreement::Outgoing Agreement::receive(int from, const Message& message) {
  using Kind = Message::Kind;
  const bool needs_answer = message.kind != Kind::commit;
  if (is_excluded()) return {};
  if (is_absent(from)) {
    // The view tells the sender that it is excluded.
    if (!needs_answer || std::ranges::binary_search(message.absent, rank_)) return {};
    return {{from, {Kind::request, absent_}}};
  }
  if (phase_ == Phase::decided)
    return needs_answer ? Outgoing{{from, {Kind::commit, absent_}}} : Outgoing{};

  widen_view(message.absent);
  Outgoing out;
  if (is_excluded()) return out;
  if (needs_answer) {
    correspondents_.insert(from);
    if (message.absent == absent_) take(from, message, out);
    advance(out);
  } else if (accepted_.ballot != 0) {
    correspondents_.erase(from);
    decide(out);
  }
  return out;
}

bool Agreement::is_absent(int rank) const { return std::ranges::binary_search(absent_, rank); }

// A place is an index among the ranks that are not absent.
std::int64_t Agreement::own_place() const {
  return rank_ - (std::ranges::lower_bound(absent_, rank_) - absent_.begin());
}

int Agreement::rank_at(std::int64_t place) const {
  auto rank = static_cast<int>(place);
  for (auto next = absent_.begin(); next != absent_.end() && *next <= rank; ++next) ++rank;
  return rank;
}

int Agreement::parent() const { return rank_at((own_place() - 1) / children_per_rank_); }

Agreement::Ranks Agreement::unheard_children() const {
  Ranks children;
  const std::int64_t first = (own_place() * children_per_rank_) + 1;
  const std::int64_t end = std::min(first + children_per_rank_, size_ - std::ssize(absent_));
  for (std::int64_t place = first; place < end; ++place) {
    if (const int child = rank_at(place); !heard_.contains(child)) children.push_back(child);
  }
  return children;
}

Agreement::Ranks Agreement::awaited() const {
  if (phase_ == Phase::gathering || phase_ == Phase::proposing) return unheard_children();
  return phase_ == Phase::reported || phase_ == Phase::accepted ? Ranks{parent()} : Ranks{};
}

void Agreement::widen_view(const Ranks& absent) {
  if (phase_ >= Phase::decided || std::ranges::includes(absent_, absent)) return;
  Ranks both;
  std::ranges::set_union(absent_, absent, std::back_inserter(both));
  absent_ = std::move(both);
  phase_ = is_absent(rank_) ? Phase::excluded : Phase::idle;
  heard_.clear();
  gathered_.reset();
}

void Agreement::take(int from, const Message& message, Outgoing& out) {
  using Kind = Message::Kind;
  const bool is_from_child = std::ranges::binary_search(unheard_children(), from);
  if (message.kind == Kind::report && phase_ <= Phase::gathering && is_from_child) {
    heard_.insert(from);
    gather(message.vote);
  } else if (message.kind == Kind::acceptance && phase_ == Phase::proposing && is_from_child) {
    heard_.insert(from);
  } else if (message.kind == Kind::proposal && phase_ == Phase::reported && from == parent()) {
    propose(message.vote, out);
  }
}

void Agreement::gather(const Vote& vote) {
  if (!gathered_ || vote.ballot > gathered_->ballot) {
    gathered_ = vote;
    return;
  }
  if (gathered_->ballot != 0) return;
  Value& all = gathered_->value;
  all.flags &= vote.value.flags;
  std::erase_if(all.acknowledged, [&](int rank) {
    return !std::ranges::binary_search(vote.value.acknowledged, rank);
  });
  const auto added =
      all.words.insert(all.words.end(), vote.value.words.begin(), vote.value.words.end());
  std::ranges::inplace_merge(all.words, added);
}

void Agreement::advance(Outgoing& out) {
  using Kind = Message::Kind;
  if (!own_) return;
  if (phase_ == Phase::idle) {
    phase_ = Phase::gathering;
    gather(accepted_.ballot != 0 ? accepted_ : Vote{.value = *own_});
    for (const int child : unheard_children())
      out.emplace_back(child, Message{Kind::request, absent_});
  }
  if (phase_ == Phase::gathering && unheard_children().empty()) {
    Vote vote = std::exchange(gathered_, std::nullopt).value_or(Vote{});
    if (is_root()) {
      if (vote.ballot == 0) vote.value.absent = absent_;
      vote.ballot = static_cast<std::uint32_t>(absent_.size() + 1);
      propose(vote, out);
    } else {
      phase_ = Phase::reported;
      out.emplace_back(parent(), Message{Kind::report, absent_, std::move(vote)});
    }
  }
  if (phase_ != Phase::proposing || !unheard_children().empty()) return;
  if (is_root()) return decide(out);
  phase_ = Phase::accepted;
  out.emplace_back(parent(), Message{Kind::acceptance, absent_});
}

void Agreement::propose(const Vote& vote, Outgoing& out) {
  accepted_ = vote;
  phase_ = Phase::proposing;
  heard_.clear();
  for (const int child : unheard_children())
    out.emplace_back(child, Message{Message::Kind::proposal, absent_, vote});
}

// A commit needs no value: once any rank has decided, all later proposals repeat its value.
void Agreement::decide(Outgoing& out) {
  phase_ = Phase::decided;
  heard_.clear();
  gathered_.reset();
  for (const int rank : std::exchange(correspondents_, {}))
    out.emplace_back(rank, Message{Message::Kind::commit, absent_});
}

}  // namespace halyard::collective
