#include "bootstrap/tree.hpp"

#include <poll.h>

#include <algorithm>
#include <utility>

#include "bootstrap/fields.hpp"
#include "bootstrap/stream.hpp"
#include "core/explained.hpp"
#include "core/text.hpp"

namespace halyard::bootstrap {
namespace {

std::vector<std::string> names_in(const Posts& posts) {
  std::vector<std::string> names;
  names.reserve(posts.size());
  for (const auto& [name, topic] : posts) names.push_back(name);
  return names;
}

}  // namespace

Tree::Tree(int rank, int size, std::optional<Branch> parent, std::vector<Branch> children)
    : Exchange{rank, size}, branches_{std::move(children)}, children_{branches_.size()} {
  if (parent) branches_.push_back(std::move(*parent));
  for (const Branch& branch : branches_) branch.tolerate_stopped_peer();
}

Posts Tree::round(Posts own, Deadline deadline) try {
  return run_round(std::move(own), deadline);
} catch (const system_error& error) {
  tell_failure(concat("rank ", rank(), " says: ", explained(error).message()));
  throw;
}

Posts Tree::run_round(Posts posts, Deadline deadline) {
  const std::vector<std::string> own_topics = names_in(posts);
  std::vector<std::vector<std::string>> childrens_topics;
  for (Posts& theirs : hear(0, children_, deadline)) {
    childrens_topics.push_back(names_in(theirs));
    merge_posts(posts, std::move(theirs));
  }
  if (branches_.size() > children_) {
    Word up{Word::Kind::posts};
    for (const auto& [name, topic] : posts) {
      if (!topic.is_complete()) append_topic(up.body, name, topic);
    }
    branches_.back().send(up, deadline);
    Posts whole = std::move(hear(children_, branches_.size(), deadline).front());
    whole.merge(posts);
    posts = std::move(whole);
  }
  for (std::size_t child = 0; child < children_; ++child) {
    Word down{Word::Kind::posts};
    for (const std::string& name : childrens_topics[child])
      append_topic(down.body, name, posts[name]);
    branches_[child].send(down, deadline);
  }
  Posts result;
  for (const std::string& name : own_topics) result.insert(posts.extract(name));
  return result;
}

// Waits for the posts of a range of branches. It listens to all, since any may report a failure.
std::vector<Posts> Tree::hear(std::size_t first, std::size_t end, Deadline deadline) {
  std::vector<pollfd> events;
  events.reserve(branches_.size());
  for (const Branch& branch : branches_) events.push_back({branch.socket().number(), POLLIN, 0});
  std::vector<Posts> heard(end - first);
  std::vector<bool> is_awaited(branches_.size());
  for (std::size_t index = first; index < end; ++index) is_awaited[index] = true;
  for (std::size_t next = first; next < end;) {
    if (!wait_until_ready(events, deadline)) branches_[next].time_out();
    for (std::size_t index = 0; index < branches_.size(); ++index) {
      auto posts = events[index].revents != 0 ? read_posts(branches_[index]) : std::nullopt;
      if (!posts) continue;
      if (!is_awaited[index]) refuse_damage();
      is_awaited[index] = false;
      heard[index - first] = std::move(*posts);
    }
    while (next < end && !is_awaited[next]) ++next;
  }
  return heard;
}

std::optional<Posts> Tree::read_posts(Branch& branch) {
  const std::optional<Word> word = branch.try_receive();
  // A child may have sent a report before it learned that the meeting was over.
  if (!word || word->kind == Word::Kind::report) return std::nullopt;
  if (word->kind == Word::Kind::failure) {
    tell_failure(word->body);
    give_up(word->body);
  }
  if (word->kind != Word::Kind::posts) refuse_damage();
  return decode_posts(word->body);
}

void Tree::tell_failure(const std::string& reason) {
  if (std::exchange(has_failed_, true)) return;
  for (Branch& branch : branches_) branch.try_send({Word::Kind::failure, reason});
}

}  // namespace halyard::bootstrap
