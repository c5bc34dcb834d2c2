#include "soak/rank.hpp"

#include <algorithm>
#include <array>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <cstring>

namespace soak {
namespace {

using namespace test;
using halyard::Communicator;
using halyard::MemoryKind;
using Words = std::vector<std::uint64_t>;

/// `count` words from `first` on, `stride` apart.
Words series(std::size_t count, std::uint64_t first, std::uint64_t stride = 1) {
  Words words(count);
  std::uint64_t* word = words.data();
  for (std::size_t i = 0; i < count; ++i) word[i] = first + (i * stride);
  return words;
}

/// The sum of `series(count, salt + rank)` over the first `ranks` ranks.
Words sum_of_series(std::size_t count, std::uint64_t salt, std::uint64_t ranks) {
  return series(count, (salt * ranks) + (ranks * (ranks - 1) / 2), ranks);
}

void check(const char* what, const error_code& error) {
  if (error) throw halyard::system_error{error, what};
}

}  // namespace

void Rank::step() {
  const auto choice = random_() % 8;
  if (choice == 0) return cut_collective_short();
  if (choice == 1) return use_regions(random_() % 2 == 0 ? MemoryKind::shared : MemoryKind::host);
  if (choice <= 3) return pass_message();
  if (choice != 4) return run_collective(world_);
  const auto colors = random_();
  Communicator part = world_.split(static_cast<int>((colors >> world_.rank()) % 2), -world_.rank());
  run_collective(part);
  world_.barrier();
}

void Rank::warm_up() {
  run_collective(world_);
  cut_collective_short();
  pass_message();
  // Only after many large messages does a receiver try the kernel's copy, which needs tickets.
  Words large(100'000);
  for (int i = 0; i < 40; ++i)
    world_.sendrecv(large, 1 - world_.rank(), 0, large, 1 - world_.rank(), 0);
  for (const MemoryKind kind : {MemoryKind::shared, MemoryKind::host}) use_regions(kind);
}

int Rank::random_rank() { return static_cast<int>(random_() % world_.size()); }

std::size_t Rank::random_count() {
  constexpr std::array<std::size_t, 6> bounds{1, 8, 8, 500, 8000, 100'000};
  const std::size_t bound = bounds.at(random_() % bounds.size());
  return 1 + (random_() % bound);
}

template <class Operation>
void Rank::persist(const char* what, Operation operation) {
  for (;;) {
    halyard::Timeout timeout;
    if (own_random_() % 2 == 0) timeout = std::chrono::microseconds{own_random_() % 500};
    error_code error;
    operation(timeout, error);
    if (error != asio::error::timed_out && error != Error::withdrawn && error != Error::rejected)
      return check(what, error);
  }
}

void Rank::run_collective(Communicator& ranks) {
  const std::size_t count = random_count();
  const std::uint64_t salt = random_();
  const auto size = static_cast<std::size_t>(ranks.size());
  const auto rank = static_cast<std::size_t>(ranks.rank());
  const std::size_t root = random_() % size;
  Words own = series(count, salt + rank);
  switch (random_() % 5) {
    case 0:
      ranks.allreduce(own, halyard::sum);
      return EXPECT(own == sum_of_series(count, salt, size));
    case 1:
      ranks.scan(own, own, halyard::sum);
      return EXPECT(own == sum_of_series(count, salt, rank + 1));
    case 2:
      ranks.broadcast(own, static_cast<int>(root));
      return EXPECT(own == series(count, salt + root));
    case 3: {
      Words all(count * size);
      own = series(count, salt + (rank * count));
      ranks.allgather(own, all);
      return EXPECT(all == series(all.size(), salt));
    }
    default: {
      // The parts are such that each rank's output is one series.
      Words input;
      for (std::size_t target = 0; target < size; ++target) {
        const Words part = series(count, (salt * target) + (rank * count));
        input.insert(input.end(), part.begin(), part.end());
      }
      Words output(input.size());
      ranks.alltoall(input, output);
      return EXPECT(output == series(output.size(), salt * rank));
    }
  }
}

// That spoils a communicator for good, but must leave the others alone.
void Rank::cut_collective_short() {
  const std::size_t count = random_count();
  const std::uint64_t salt = random_();
  const bool is_impatient = random_rank() == world_.rank();
  const bool cancels = random_() % 2 == 0;
  const std::chrono::microseconds patience{random_() % 300};
  Communicator spare = world_.dup();
  Words own = series(count, salt + world_.rank());
  halyard::Options options;
  if (is_impatient && !cancels) options.timeout = patience;
  asio::cancellation_signal signal;
  Outcome outcome;
  spare.async_allreduce(own, halyard::sum, options,
                        asio::bind_cancellation_slot(signal.slot(), outcome.handler()));
  if (is_impatient && cancels) {
    side_.run_for(patience);
    signal.emit(asio::cancellation_type::terminal);
  }
  side_.run();
  EXPECT(outcome.calls == 1);
  const error_code cancelled =
      is_impatient ? error_code{asio::error::operation_aborted} : Error::collective_cancelled;
  if (!outcome.error) {
    EXPECT(own == sum_of_series(count, salt, world_.size()));
  } else if (outcome.error != (cancels ? cancelled : asio::error::timed_out)) {
    check("an allreduce that was cut short", outcome.error);
  }
  world_.barrier();
}

// However often either side gives up, the message must arrive once. A second copy would be taken
// for a later message, since all have one tag.
void Rank::pass_message() {
  const int source = random_rank();
  const int target =
      (source + 1 + static_cast<int>(random_() % (world_.size() - 1))) % world_.size();
  const std::size_t count = random_count();
  const Words message = series(count, random_());
  if (world_.rank() == source) {
    persist("send",
            [&](auto timeout, auto& error) { world_.send(message, target, 0, {timeout}, error); });
  } else if (world_.rank() == target) {
    Words room(count);
    persist("receive",
            [&](auto timeout, auto& error) { world_.receive(room, source, 0, {timeout}, error); });
    EXPECT(room == message);
  }
}

// Word 0 of a region is a counter, and the rest is for data.
void Rank::use_regions(MemoryKind kind) {
  const std::size_t count = random_count();
  const std::uint64_t salt = random_();
  auto region = halyard::Region::allocate(side_.worker, (count + 1) * 8, {.kind = kind});
  const auto words = region.view().as_span<std::uint64_t>();
  std::ranges::fill(words, 0);
  const halyard::RegionHandle handle = region.handle();
  std::vector<halyard::RegionHandle> handles(static_cast<std::size_t>(world_.size()));
  world_.allgather(handle, handles);

  const int next = (world_.rank() + 1) % world_.size();
  auto remote = halyard::open_region(world_.connect(next), handles[next]);
  write_and_read(remote, count, salt + next);
  EXPECT(remote.fetch_add(0, salt) == 0);
  world_.barrier();

  region.deregister();
  const Words expected = series(count, salt + world_.rank());
  EXPECT(words[0] == salt && std::memcmp(&words[1], expected.data(), count * 8) == 0);
  world_.barrier();
  error_code error;
  remote.fetch_add(0, 1, error);
  EXPECT(error);
  if (error != Error::no_such_region) check("a deregistered region", error);
  world_.barrier();
}

void Rank::write_and_read(halyard::RemoteRegion& remote, std::size_t count, std::uint64_t salt) {
  const Words data = series(count, salt);
  persist("write",
          [&](auto timeout, auto& error) { remote.write(8, data, {.timeout = timeout}, error); });
  Words copy(count);
  persist("read",
          [&](auto timeout, auto& error) { remote.read(8, copy, {.timeout = timeout}, error); });
  EXPECT(copy == data);
}

}  // namespace soak
