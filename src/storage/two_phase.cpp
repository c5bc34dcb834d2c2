#include "storage/two_phase.hpp"

#include <algorithm>
#include <cstring>
#include <exception>

#include "storage/pieces.hpp"

namespace halyard::storage {
namespace {

constexpr std::int64_t kNoOffset = INT64_MAX;

/// What a rank tells all others of its access.
struct AccessSummary {
  Run bounds{};
  /// Zero if it cannot take part in an exchange.
  std::int64_t stripe = 0;
  std::int64_t has_small_runs = 0;
};

bool has_small_runs(const Access& access) {
  constexpr std::size_t sample = 8;
  if (access.data.empty()) return false;
  const Runs runs = access.list(0, kNoOffset, sample);
  // The first and the last may be the rests of longer ones.
  return runs.size() == sample && runs[1].size + runs[2].size < (128 << 10);
}

/// Zero if an exchange would gain nothing.
std::int64_t stripe_for(std::vector<AccessSummary> all) {
  const std::int64_t ranks = std::ssize(all);
  const std::int64_t most = std::ranges::min(all, {}, &AccessSummary::stripe).stripe;
  if (most <= 0 || std::ranges::count(all, 1, &AccessSummary::has_small_runs) == 0) return 0;
  std::erase_if(all, [](const AccessSummary& one) {
    return one.bounds.size <= 0 || one.bounds.offset < 0 ||
           one.bounds.size > kNoOffset - one.bounds.offset;
  });
  std::ranges::sort(all, {}, [](const AccessSummary& one) { return one.bounds.offset; });
  bool interleave = false;
  std::int64_t end = 0;
  for (const AccessSummary& one : all) {
    interleave = interleave || one.bounds.offset < end;
    end = std::max(end, one.bounds.end());
  }
  if (!interleave) return 0;
  // Whole blocks, so that no two ranks contend for one.
  constexpr std::int64_t block = 64 << 10;
  const std::int64_t share = std::min(most, (end - all.front().bounds.offset) / ranks);
  return std::min(most, ((share / block) + 1) * block);
}

/// What a rank tells a stripe's owner in each round.
struct StripeOrder {
  std::uint64_t pieces = 0;
  std::uint64_t bytes = 0;
  // These two are the same for all owners.
  std::uint64_t pieces_for_all = 0;
  std::int64_t next_offset = 0;
};

template <class Member>
std::vector<std::uint64_t> column_of(const std::vector<StripeOrder>& orders, Member member) {
  std::vector<std::uint64_t> values(orders.size());
  std::ranges::transform(orders, values.begin(), member);
  return values;
}

/// Goes through the file in rounds. In each, rank `i` owns the `i`th stripe from the first one that
/// anybody still needs.
class StripeExchange {
 public:
  StripeExchange(Communicator& ranks, PosixFile& file, const Access& access, std::int64_t stripe)
      : ranks_{ranks},
        file_{file},
        access_{access},
        stripe_{stripe},
        sent_(ranks.size()),
        received_(ranks.size()) {}

  /// Runs rounds from the stripe of `next` on, up to the offset `end`. Returns the bytes done.
  std::int64_t run(std::int64_t next, std::int64_t end) {
    // Where runs lie far apart, a round costs more than the system calls that it saves.
    const auto round_cost = 8 * static_cast<std::uint64_t>(ranks_.size());
    std::uint64_t credit = 16 * round_cost;
    while (next >= 0 && next != kNoOffset && credit >= round_cost) {
      run_round(next - (next % stripe_), end);
      next = static_cast<std::int64_t>(
          std::ranges::min(column_of(received_, &StripeOrder::next_offset)));
      credit -= round_cost;
      for (const StripeOrder& order : received_) credit += order.pieces_for_all;
    }
    return done_;
  }

  void throw_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  void run_round(std::int64_t start, std::int64_t end) {
    const std::int64_t first = done_;
    const std::vector<Piece> own = cut_into_stripes(start, end);
    ranks_.alltoall(sent_, received_);
    const std::vector<Piece> asked = exchange_pieces(own);
    const Parts mine = column_of(sent_, &StripeOrder::bytes);
    const Parts theirs = column_of(received_, &StripeOrder::bytes);
    std::vector<std::byte> carried(theirs.list().back().offset + theirs.list().back().count);
    const std::span<std::byte> data = access_.data.subspan(first, done_ - first);
    const bool writes = access_.direction == Direction::write;
    if (writes) ranks_.alltoallv(data, mine, carried, theirs);
    if (!asked.empty() && !failure_)
      serve(start + (ranks_.rank() * stripe_), asked, carried.data());
    if (!writes) ranks_.alltoallv(carried, theirs, data, mine);
  }

  /// Takes this rank's runs for the round, and fills in `sent_`.
  std::vector<Piece> cut_into_stripes(std::int64_t start, std::int64_t end) {
    std::vector<Piece> pieces;
    std::int64_t next = next_offset(end);
    std::ranges::fill(sent_, StripeOrder{});
    while (next != kNoOffset && next >= start && (next - start) / stripe_ < ranks_.size()) {
      StripeOrder& order = sent_[(next - start) / stripe_];
      const std::int64_t base = next - (next % stripe_);
      for (const Run run : access_.list(done_, base + std::min(stripe_, end - base), SIZE_MAX)) {
        pieces.push_back(
            {static_cast<std::uint32_t>(run.offset - base), static_cast<std::uint32_t>(run.size)});
        ++order.pieces;
        order.bytes += run.size;
        done_ += run.size;
      }
      next = next_offset(end);
    }
    for (StripeOrder& order : sent_) {
      order.pieces_for_all = pieces.size();
      order.next_offset = next;
    }
    return pieces;
  }

  [[nodiscard]] std::int64_t next_offset(std::int64_t end) const {
    const Runs next = done_ < std::ssize(access_.data) ? access_.list(done_, end, 1) : Runs{};
    return next.empty() ? kNoOffset : next.front().offset;
  }

  std::vector<Piece> exchange_pieces(const std::vector<Piece>& own) {
    const auto require = [](bool holds) {
      if (!holds) throw system_error{Error::protocol_violation, "a rank's part of a file's stripe"};
    };
    std::size_t count = 0;
    for (const StripeOrder& order : received_) {
      require(order.pieces <= order.bytes && std::cmp_less_equal(order.bytes, stripe_));
      count += order.pieces;
    }
    std::vector<Piece> asked(count);
    ranks_.alltoallv(own, column_of(sent_, &StripeOrder::pieces), asked,
                     column_of(received_, &StripeOrder::pieces));
    for (std::span<const Piece> rest = asked; const StripeOrder& order : received_) {
      require(are_valid(rest.first(order.pieces), stripe_, order.bytes));
      rest = rest.subspan(order.pieces);
    }
    return asked;
  }

  /// Reads or writes all ranks' pieces of the stripe at `base`.
  void serve(std::int64_t base, std::span<const Piece> pieces, std::byte* carried) try {
    std::uint32_t low = UINT32_MAX;
    std::uint32_t high = 0;
    for (const Piece piece : pieces) {
      low = std::min(low, piece.offset);
      high = std::max(high, piece.offset + piece.size);
    }
    std::vector<std::byte> image(high - low);
    if (access_.direction == Direction::read) {
      if (file_.read(Run{base + low, high - low}, image.data()) != std::ssize(image))
        throw system_error{EIO, boost::system::system_category(), "the file shrank during a read"};
      for (const Piece piece : pieces) {
        std::memcpy(carried, &image[piece.offset - low], piece.size);
        carried += piece.size;
      }
      return;
    }
    std::string is_written(image.size(), '\0');
    for (const Piece piece : pieces) {
      std::memcpy(&image[piece.offset - low], carried, piece.size);
      std::memset(&is_written[piece.offset - low], 1, piece.size);
      carried += piece.size;
    }
    write_marked(base + low, image, is_written);
  } catch (const std::exception&) {
    failure_ = std::current_exception();
  }

  /// Leaves out the bytes that no rank has written, and spoils `image`.
  void write_marked(std::int64_t offset, std::span<std::byte> image, std::string_view is_written) {
    Runs runs;
    std::size_t kept = 0;
    for (std::size_t first = 0; first != std::string_view::npos;) {
      const std::size_t end = std::min(is_written.find('\0', first), image.size());
      if (kept != first) std::memmove(&image[kept], &image[first], end - first);
      kept += end - first;
      runs.push_back(
          {offset + static_cast<std::int64_t>(first), static_cast<std::int64_t>(end - first)});
      first = is_written.find('\1', end);
    }
    file_.write(runs, image.data());
  }

  Communicator& ranks_;
  PosixFile& file_;
  const Access& access_;
  std::int64_t stripe_;
  std::vector<StripeOrder> sent_;
  std::vector<StripeOrder> received_;
  std::int64_t done_ = 0;
  std::exception_ptr failure_;
};

/// The offset at which the access must stop. Null if that is unknown, and then the access is made
/// alone, which also finds the error if there is one.
std::optional<std::int64_t> end_for(const PosixFile& file, const Access& access) try {
  return access.direction == Direction::read ? file.size() : kNoOffset;
} catch (const system_error&) {
  return std::nullopt;
}

}  // namespace

std::int64_t transfer_together(Communicator& ranks, PosixFile& file, const Access& access,
                               std::int64_t stripe) {
  if (ranks.size() == 1) return file.transfer(access);
  std::optional<StripeExchange> exchange;
  std::int64_t done = 0;
  try {
    const std::optional<std::int64_t> end = end_for(file, access);
    const AccessSummary own{.bounds = access.bounds,
                            .stripe = access.is_ascending && end ? stripe : 0,
                            .has_small_runs = has_small_runs(access) ? 1 : 0};
    std::vector<AccessSummary> all(ranks.size());
    ranks.allgather(own, all);
    if (const std::int64_t agreed = stripe_for(all); agreed != 0 && end) {
      std::int64_t first = kNoOffset;
      for (const AccessSummary& one : all) {
        if (one.bounds.size > 0) first = std::min(first, one.bounds.offset);
      }
      done = exchange.emplace(ranks, file, access, agreed).run(first, *end);
    }
  } catch (const std::exception&) {
    // Such as for want of memory. The others would wait for this rank in the next step.
    if (!ranks.failure().error) ranks.revoke();
    throw;
  }
  if (exchange) exchange->throw_failure();
  return file.transfer(access, done);
}

}  // namespace halyard::storage
