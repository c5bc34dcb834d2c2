#include "trace/timeline.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <concepts>
#include <utility>

#include "diagnosis/words.hpp"

namespace halyard::trace {
namespace {

using Role = Event::Role;

// Shorter phases get no slice, and shorter pauses count as moving.
constexpr std::int64_t kShortestPhase = 2000;
constexpr std::int64_t kLongestSetUp = 100'000;
// Room for the end of an arrow.
constexpr std::int64_t kShortestSlice = 4;
constexpr std::int64_t kLeastJump = 1'000'000;
// A program may use each tag only once. Beyond this, the eager messages of new tags get no arrows.
constexpr std::size_t kMostEagerCounts = std::size_t{1} << 18U;

constexpr std::array<std::pair<Way, std::string_view>, 6> kWays{
    {{kPushed, ", pushed"},
     {kBatched, ", batched"},
     {kSingleCopy, ", single copy"},
     {kCopyByKernel, ", single copy by the kernel"},
     {kZeroCopy, ", zero copy"},
     {kStaged, ", staged"}}};

constexpr std::array<std::string_view, 4> kOutcomes{"", "timed out", "cancelled", "failed"};

struct Microseconds {
  std::int64_t nanoseconds;
};

Event merged(Event all, const Event& end) {
  if (end.role != Role::other) {
    all.role = end.role;
    all.stream = end.stream;
    all.link = end.link;
    all.tag = end.tag;
    all.peer = end.peer;
    all.bytes = end.bytes;
  }
  if (end.number != 0 || all.role != Role::collective) all.number = end.number;
  all.ways = end.ways;
  all.outcome = end.outcome;
  return all;
}

}  // namespace

/// One line of JSON. What does not fit is cut off, but no record comes near that.
class Timeline::Record {  // NOLINT(cppcoreguidelines-pro-type-member-init): written before it is
                          // read
 public:
  Record& operator<<(std::string_view text) {
    size_ += text.copy(letters_.data() + size_, letters_.size() - size_);
    return *this;
  }

  Record& operator<<(std::integral auto number) { return put(number, 10); }

  Record& operator<<(Microseconds time) {
    if (time.nanoseconds < 0) *this << "-";
    const std::int64_t length = std::abs(time.nanoseconds);
    *this << length / 1000;
    const std::size_t point = size_;
    *this << 1000 + (length % 1000);
    if (point < size_) letters_[point] = '.';
    return *this;
  }

  Record& put(std::integral auto number, int base) {
    char* const first = letters_.data();
    size_ = static_cast<std::size_t>(
        std::to_chars(first + size_, first + letters_.size(), number, base).ptr - first);
    return *this;
  }

  void put_arguments(const Event& all, bool has_ended) {
    *this << R"(,"args":{"bytes":)" << all.bytes;
    if (all.peer >= 0) *this << R"(,"peer":)" << all.peer;
    if (all.tag != Event::kNoTag)
      *this << (all.communicator == Event::kNoCommunicator ? R"(,"id":)" : R"(,"tag":)") << all.tag;
    if (all.communicator != Event::kNoCommunicator && all.communicator != diagnosis::kWorld)
      *this << R"(,"communicator":")" << diagnosis::name_communicator(all.communicator) << "\"";
    if (all.role == Role::collective && all.number != 0) *this << R"(,"number":)" << all.number;
    if (all.link != Transport::unknown) *this << R"(,"link":")" << to_string(all.link) << "\"";
    if (all.outcome != Event::Outcome::done) {
      *this << R"(,"outcome":")" << kOutcomes.at(static_cast<std::size_t>(all.outcome)) << "\"";
    } else if (has_ended &&
               (all.role == Role::send || all.role == Role::receive || all.ways != 0)) {
      *this << R"(,"path":")" << ((all.ways & kRendezvous) != 0 ? "rendezvous" : "eager");
      for (const auto& [way, words] : kWays) {
        if ((all.ways & way) != 0) *this << words;
      }
      *this << "\"";
    }
    *this << "}";
  }

  [[nodiscard]] std::string_view text() const { return {letters_.data(), size_}; }

 private:
  std::array<char, 640> letters_;
  std::size_t size_ = 0;
};

Timeline::Record Timeline::start_record(char phase, std::string_view name, std::uint32_t lane,
                                        std::int64_t time) const {
  Record record;  // NOLINT(cppcoreguidelines-pro-type-member-init): as its letters
  record << ",\n{\"ph\":\"" << std::string_view{&phase, 1} << R"(","name":")" << name
         << R"(","pid":)" << process_ << R"(,"tid":)" << process_ + lane;
  if (phase != 'M') record << R"(,"ts":)" << Microseconds{time};
  return record;
}

void Timeline::append(const Record& record) {
  if ((text_.size() % kBlock) + record.text().size() >= kBlock) pad();
  text_.append(record.text()).push_back('}');
}

void Timeline::pad() { text_.append(-text_.size() % kBlock, ' '); }

void Timeline::flush(const std::function<void(std::string_view)>& write) {
  if (text_.empty()) return;
  pad();
  write(text_);
  text_.clear();
}

void Timeline::set_name(std::string_view name, int place) {
  constexpr std::size_t longest = 200;
  std::string plain = printable(std::string{name.substr(0, longest)});
  std::ranges::replace_if(plain, [](char letter) { return letter == '"' || letter == '\\'; }, '?');
  append(start_record('M', "process_name", 0, 0) << R"(,"args":{"name":")" << plain << "\"}");
  append(start_record('M', "process_sort_index", 0, 0)
         << R"(,"args":{"sort_index":)" << place << "}");
}

void Timeline::set_shift(std::int64_t shift) {
  const std::int64_t step = shift - std::exchange(shift_, shift);
  if (std::abs(step) < kLeastJump) return;
  // The pending operations move along. They take new lanes, since the old ones have their past.
  std::vector<Event> pending;
  for (const auto& [request, open] : open_) {
    if (open.is_shown) append(start_record('E', open.begin.name, open.lane, latest_));
    pending.emplace_back(open.begin).time += step;
  }
  open_.clear();
  free_lanes_ = {};
  if (lanes_ != 0) latest_ += step;
  for (const Event& event : pending) begin(event);
}

void Timeline::add(Event event) {
  // Time stands almost still after a small step back, so that slices keep their order.
  event.time = latest_ = std::max(event.time + shift_, latest_ + kShortestSlice);
  if (event.moving_since != 0) event.moving_since = std::min(event.moving_since + shift_, latest_);
  const auto found = open_.find(event.request);
  if (found != open_.end() && event.kind == Event::Kind::moved) {
    note_moving(found->second, event.moving_since, event.time);
    found->second.awaited = event.peer;
    return;
  }
  if (found != open_.end()) {
    // A request is used again with no end only if its `submit` has thrown.
    end(found->second, event.kind == Event::Kind::end
                           ? event
                           : Event{.time = event.time, .outcome = Event::Outcome::failed});
    free_lanes_.push(found->second.lane);
    open_.erase(found);
  }
  if (event.kind == Event::Kind::begin) begin(event);
}

void Timeline::begin(const Event& event) {
  if (free_lanes_.empty()) {
    free_lanes_.push(++lanes_);
    append(start_record('M', "thread_name", lanes_, 0)
           << R"(,"args":{"name":"operations )" << lanes_ << "\"}");
  }
  open_.emplace(event.request,
                {event, free_lanes_.top(), false, event.time, event.time, event.peer});
  free_lanes_.pop();
}

void Timeline::show_pending(std::int64_t time) {
  for (auto& [request, open] : open_) {
    if (open.begin.time >= time + shift_ || std::exchange(open.is_shown, true)) continue;
    Record record = start_record('B', open.begin.name, open.lane, open.begin.time);
    record.put_arguments(open.begin, false);
    append(record);
  }
}

void Timeline::note_moving(Open& open, std::int64_t from, std::int64_t to) {
  // A collective that waits for no rank is being set up, unless it stands behind earlier ones.
  const bool is_setting_up = open.begin.role == Role::collective && open.awaited == kNobody;
  if (from - open.moving_end >= (is_setting_up ? kLongestSetUp : kShortestPhase)) {
    add_phase(open, true, open.moving_end);
    add_phase(open, false, from);
  }
  open.moving_end = std::max(open.moving_end, to);
}

void Timeline::add_phase(Open& open, bool moves, std::int64_t until) {
  // It starts a nanosecond late, so that no viewer takes the operation for a part of its phase.
  const std::int64_t from = std::exchange(open.phases_end, until) + 1;
  if (until - from < kShortestPhase) return;
  Record record = start_record('X', moves ? "moving" : "waiting", open.lane, from);
  record << R"(,"dur":)" << Microseconds{until - from - 1};
  if (!moves && open.awaited >= 0) record << R"(,"args":{"peer":)" << open.awaited << "}";
  append(record);
}

void Timeline::end(Open& open, const Event& event) {
  const Event all = merged(open.begin, event);
  Record record = start_record(open.is_shown ? 'E' : 'X', all.name, open.lane,
                               open.is_shown ? event.time : all.time);
  if (!open.is_shown) record << R"(,"dur":)" << Microseconds{event.time - all.time};
  record.put_arguments(all, true);
  append(record);

  if (event.was_pending && (all.role != Role::other || event.moving_since != 0)) {
    if (all.peer >= 0) open.awaited = all.peer;
    note_moving(open, event.moving_since != 0 ? event.moving_since : event.time, event.time);
    add_phase(open, true, event.time);
  }
  if (all.outcome == Event::Outcome::done && all.stream != 0) add_arrow(open, all, event.time);
}

void Timeline::add_arrow(const Open& open, const Event& all, std::int64_t end_time) {
  const bool sends = all.role == Role::send;
  const std::uint64_t key = combine(all.stream, static_cast<std::uint64_t>(all.tag));
  std::uint64_t place = ~all.number;
  if ((all.ways & (kRendezvous | kPushed)) == 0) {
    // A rank that sends to itself counts both ends.
    const std::uint64_t counted = sends ? key : ~key;
    if (eager_counts_.size() >= kMostEagerCounts && !eager_counts_.contains(counted)) return;
    place = eager_counts_[counted]++;
  }
  // Each end lies within its slice, to which the viewer binds it. Perfetto points an arrow at the
  // slice that starts later, so it must land on one that starts at the receive's end.
  const std::int64_t arrival = std::max(all.time, end_time - 2);
  if (!sends && arrival > all.time)
    append(start_record('X', "arrival", open.lane, arrival) << R"(,"dur":0.001)");
  Record record =
      start_record(sends ? 's' : 'f', "message", open.lane, sends ? all.time + 1 : arrival);
  (record << R"(,"cat":"halyard","id":"0x)").put(combine(key, place) >> 1U, 16)
      << (sends ? "\"" : R"(","bp":"e")");
  append(record);
}

}  // namespace halyard::trace
