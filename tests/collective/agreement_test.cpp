// The agreement's state machine, under every order of messages and deaths, and at random.
#include "collective/recovery/agreement.hpp"

#include <algorithm>
#include <random>
#include <set>
#include <stdexcept>

#include "support/catch.hpp"

namespace test {
namespace {

using halyard::collective::Agreement;

struct Letter {
  int from = 0;
  int to = 0;
  Agreement::Message message;

  auto operator<=>(const Letter&) const = default;
};

std::uint64_t flags_of(int rank) { return ~(std::uint64_t{1} << (rank % 64)); }

Agreement::Value contribution_of(int rank) {
  return {.flags = flags_of(rank), .words = {{rank, rank + 100}}};
}

/// Whether the value is made of the contributions of exactly the ranks that it does not call
/// absent.
bool is_sound(const Agreement::Value& value, int size) {
  Agreement::Value expected{.absent = value.absent};
  for (int rank = 0; rank < size; ++rank) {
    if (std::ranges::binary_search(value.absent, rank)) continue;
    expected.flags &= flags_of(rank);
    expected.words.push_back(contribution_of(rank).words.front());
  }
  return value == expected;
}

/// A group and its messages. A rank learns of a death only while it waits for the dead rank, which
/// is the least that a job does for it.
struct World {
  World(int size, int children_per_rank) {
    for (int rank = 0; rank < size; ++rank) ranks.emplace_back(rank, size, children_per_rank);
  }

  [[nodiscard]] int size() const { return static_cast<int>(ranks.size()); }

  void post(int from, const Agreement::Outgoing& messages) {
    for (const auto& [to, message] : messages) {
      if (!dead.contains(to)) letters.insert({from, to, message});
    }
    const Agreement::Value* const decided = ranks[from].decision();
    if (decided == nullptr) return;
    if (!first_decision) first_decision = *decided;
    is_uniform &= *decided == *first_decision;
  }

  void deliver(const Letter& letter) {
    letters.erase(letters.find(letter));
    post(letter.to, ranks[letter.to].receive(letter.from, letter.message));
  }

  void kill(int rank) {
    dead.insert(rank);
    ranks[rank] = {rank, size()};
    std::erase_if(letters, [&](const Letter& letter) { return letter.to == rank; });
  }

  /// What can happen next without a further death. A dead rank's messages may also never arrive.
  [[nodiscard]] std::vector<World> steps(bool& is_stuck) const {
    std::vector<World> next;
    for (int rank = 0; rank < size(); ++rank) {
      if (dead.contains(rank)) continue;
      if (!ranks[rank].has_contributed()) {
        World& after = next.emplace_back(*this);
        after.post(rank, after.ranks[rank].contribute(contribution_of(rank)));
      }
      for (const int awaited : ranks[rank].awaited()) {
        if (!dead.contains(awaited)) continue;
        World& after = next.emplace_back(*this);
        after.post(rank, after.ranks[rank].note_absent({awaited}));
      }
    }
    is_stuck = next.empty();
    for (const Letter& letter : letters) {
      is_stuck &= dead.contains(letter.from);
      next.emplace_back(*this).deliver(letter);
    }
    return next;
  }

  [[nodiscard]] bool has_ended_well() const {
    for (int rank = 0; rank < size(); ++rank) {
      if (!dead.contains(rank) && ranks[rank].decision() == nullptr) return false;
    }
    return first_decision && is_sound(*first_decision, size()) &&
           std::ranges::includes(dead, first_decision->absent);
  }

  auto operator<=>(const World&) const = default;

  std::set<int> dead;
  std::multiset<Letter> letters;
  std::vector<Agreement> ranks;
  std::optional<Agreement::Value> first_decision;
  bool is_uniform = true;
};

TEST_CASE("A small group agrees under every order of messages and deaths") {
  const auto [size, children, most_deaths] = GENERATE(table<int, int, std::size_t>(
      {{1, 8, 0}, {2, 8, 1}, {3, 8, 2}, {3, 1, 2}, {4, 2, 1}, {4, 8, 1}, {5, 2, 0}}));
  CAPTURE(size, children, most_deaths);
  std::set<World> seen;
  std::vector<World> open{{size, children}};
  std::size_t endings = 0;
  bool is_right = true;
  while (!open.empty() && is_right) {
    const auto [world, is_new] = seen.insert(std::move(open.back()));
    open.pop_back();
    if (!is_new) continue;
    bool is_stuck = false;
    std::ranges::move(world->steps(is_stuck), std::back_inserter(open));
    endings += is_stuck ? 1 : 0;
    is_right = world->is_uniform && (!is_stuck || world->has_ended_well());
    for (int rank = 0; rank < size && world->dead.size() < most_deaths; ++rank) {
      if (!world->dead.contains(rank)) open.emplace_back(*world).kill(rank);
    }
  }
  CAPTURE(seen.size());
  CHECK(is_right);
  CHECK(endings > most_deaths);
}

/// One run in a random order. Every message passes through its bytes.
class RandomRun {
 public:
  RandomRun(int size, unsigned seed) : random_{seed}, size_{size} {
    for (int rank = 0; rank < size; ++rank) {
      ranks_.emplace_back(rank, size, size < 100 ? 2 : 8);
      events_.push_back({rank, rank, kStart, {}});
    }
  }

  /// With `accuses`, the victims live on, and some other rank takes them for dead.
  void run(int deaths, bool accuses) {
    std::set<std::size_t> times;
    while (std::ssize(times) < deaths) times.insert(pick(6 * size_));
    for (std::size_t step = 0; !events_.empty(); ++step) {
      if (times.contains(step)) strike(accuses);
      std::swap(events_[pick(static_cast<int>(events_.size()))], events_.back());
      const Event event = std::move(events_.back());
      events_.pop_back();
      if (!dead_.contains(event.to)) act_on(event);
    }
  }

  void check() const {
    REQUIRE(!decisions_.empty());
    bool is_right = true;
    const Agreement::Value* agreed = nullptr;
    for (int rank = 0; rank < size_; ++rank) {
      if (dead_.contains(rank) || accused_.contains(rank)) continue;
      is_right &= ranks_[rank].decision() != nullptr;
      agreed = ranks_[rank].decision();
    }
    REQUIRE((is_right && agreed != nullptr));
    CHECK(decisions_.size() == 1);
    CHECK(is_sound(*agreed, size_));
  }

 private:
  enum What : std::uint8_t { kStart, kMessage, kDeath };

  struct Event {
    int from;
    int to;
    What what;
    std::string bytes;
  };

  int pick(int count) { return static_cast<int>(random_() % static_cast<unsigned>(count)); }

  // Half of the victims are near the root.
  void strike(bool accuses) {
    const int victim = pick(pick(2) == 0 ? size_ : std::min(size_, 4));
    if (dead_.size() + accused_.size() + 2 >= ranks_.size()) return;
    if (accuses) {
      const int accuser = pick(size_);
      if (accuser == victim) return;
      accused_.insert(victim);
      return events_.push_back({victim, accuser, kDeath, {}});
    }
    dead_.insert(victim);
    for (int rank = 0; rank < size_; ++rank) watch(rank);
  }

  void watch(int rank) {
    for (const int awaited : ranks_[rank].awaited()) {
      if (dead_.contains(awaited) && told_.emplace(rank, awaited).second)
        events_.push_back({awaited, rank, kDeath, {}});
    }
  }

  void act_on(const Event& event) {
    Agreement& rank = ranks_[event.to];
    const bool had_decided = rank.decision() != nullptr;
    Agreement::Outgoing out;
    if (event.what == kStart) out = rank.contribute(contribution_of(event.to));
    if (event.what == kDeath) out = rank.note_absent({event.from});
    if (event.what == kMessage) {
      const auto message = Agreement::Message::decode(event.bytes, size_);
      if (!message) throw std::logic_error{"a message cannot be decoded"};
      out = rank.receive(event.from, *message);
    }
    for (const auto& [to, message] : out)
      events_.push_back({event.to, to, kMessage, message.encode()});
    if (rank.decision() != nullptr && !had_decided) decisions_.insert(*rank.decision());
    watch(event.to);
    if (!rank.is_excluded()) return;
    dead_.insert(event.to);  // It ends its connections, which looks like its death.
    for (int other = 0; other < size_; ++other) watch(other);
  }

  std::mt19937 random_;
  int size_;
  std::vector<Agreement> ranks_;
  std::vector<Event> events_;
  std::set<int> dead_;
  std::set<int> accused_;
  std::set<std::pair<int, int>> told_;
  std::set<Agreement::Value> decisions_;
};

TEST_CASE("A group agrees in random orders while ranks die or are taken for dead") {
  const auto [size, deaths, seeds] =
      GENERATE(table<int, int, unsigned>({{5, 3, 500}, {8, 5, 500}, {37, 9, 40}, {4096, 6, 1}}));
  const bool accuses = GENERATE(false, true);
  for (unsigned seed = 0; seed < seeds; ++seed) {
    CAPTURE(size, accuses, seed);
    RandomRun run{size, seed};
    run.run(deaths, accuses);
    run.check();
  }
}

TEST_CASE("An agreement keeps only the failures that all ranks have acknowledged") {
  World world{4, 8};
  for (const int rank : {2, 3}) world.kill(rank);
  for (const int rank : {0, 1}) world.post(rank, world.ranks[rank].note_absent({2, 3}));
  world.post(0, world.ranks[0].contribute({.acknowledged = {2, 3}}));
  world.post(1, world.ranks[1].contribute({.acknowledged = {3}}));
  while (!world.letters.empty()) world.deliver(Letter{*world.letters.begin()});
  CHECK(world.first_decision == Agreement::Value{.acknowledged = {3}, .absent = {2, 3}});
}

}  // namespace
}  // namespace test
