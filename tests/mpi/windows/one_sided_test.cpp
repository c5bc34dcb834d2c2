#include <array>
#include <complex>

#include "mpi/windows/flavors.hpp"

namespace test {
namespace {

MPI_CASE(one_sided_puts_and_gets_land_by_the_next_fence) {
  for (const int flavor : flavors()) {
    for (const int count : {1, 3000, 200'000}) {
      const AnyWindow window{flavor, count};
      const Ints sent = counting(count, rank);
      Ints fetched(sent.size());
      MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
      MPI_Put(sent.data(), count, MPI_INT, next(), window.at(next()), count, MPI_INT, window);
      MPI_Put(sent.data(), count, MPI_INT, MPI_PROC_NULL, 0, count, MPI_INT, window);
      MPI_Win_fence(0, window);
      EXPECT(std::ranges::equal(window.own, counting(count, previous())));
      MPI_Get_c(fetched.data(), count, MPI_INT, next(), window.at(next()), count, MPI_INT, window);
      MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
      EXPECT(fetched == sent);
    }
  }
}

MPI_CASE(one_sided_accesses_take_gaps_on_both_sides) {
  constexpr int count = 1500;
  MPI_Datatype gaps = spaced_int();
  MPI_Datatype backwards = MPI_DATATYPE_NULL;
  MPI_Type_vector(count, 1, -2, MPI_INT, &backwards);
  MPI_Type_commit(&backwards);
  const Ints values = counting(count, 7);
  const Ints with_gaps = spaced(values);
  for (const int flavor : flavors()) {
    const AnyWindow window{flavor, 2 * count};
    const MPI_Aint first = window.at(next());
    const MPI_Aint last = window.at(next(), (2 * count) - 1);
    Ints earlier = spaced(Ints(count));
    Ints fetched = earlier;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next(), 0, window);
    MPI_Put(with_gaps.data(), count, gaps, next(), last, 1, backwards, window);
    MPI_Accumulate(with_gaps.data(), count, gaps, next(), first, count, gaps, MPI_SUM, window);
    MPI_Get_accumulate(values.data(), count, MPI_INT, earlier.data(), count, gaps, next(), first,
                       count, gaps, MPI_SUM, window);
    MPI_Win_flush(next(), window);
    EXPECT(earlier == with_gaps);
    MPI_Get(fetched.data(), count, gaps, next(), last, 1, backwards, window);
    MPI_Win_unlock(next(), window);
    EXPECT(fetched == with_gaps);
    Ints expected;
    for (int i = 0; i < count; ++i) expected.insert(expected.end(), {2 * (7 + i), 6 + count - i});
    EXPECT(window.settled() == expected);
  }
  MPI_Type_free(&gaps);
  MPI_Type_free(&backwards);
}

MPI_CASE(one_sided_accumulates_are_atomic_and_ordered) {
  constexpr int rounds = 40;
  const Ints ones(500, 1);
  const Ints numbers = counting(rounds, 1);
  for (const int flavor : flavors()) {
    const AnyWindow window{flavor, 502};
    const MPI_Aint own_slot = window.at(next(), 501);
    Ints tickets(rounds);
    Ints replaced(rounds);
    MPI_Win_lock_all(0, window);
    for (int i = 0; i < rounds; ++i) {
      MPI_Accumulate(ones.data(), 500, MPI_INT, 0, window.at(0), 500, MPI_INT, MPI_SUM, window);
      MPI_Fetch_and_op(ones.data(), &tickets[i], MPI_INT, 0, window.at(0, 500), MPI_SUM, window);
      MPI_Fetch_and_op(&numbers[i], &replaced[i], MPI_INT, next(), own_slot, MPI_REPLACE, window);
    }
    int last = 0;
    MPI_Fetch_and_op(nullptr, &last, MPI_INT, next(), own_slot, MPI_NO_OP, window);
    MPI_Win_unlock_all(window);
    EXPECT(last == rounds && replaced == counting(rounds) && std::ranges::is_sorted(tickets));
    Ints all(static_cast<std::size_t>(rounds) * ranks);
    MPI_Allgather(tickets.data(), rounds, MPI_INT, all.data(), rounds, MPI_INT, MPI_COMM_WORLD);
    std::ranges::sort(all);
    EXPECT(all == counting(rounds * ranks));
    const Ints sums = window.settled();
    EXPECT(std::count(sums.begin(), sums.end() - 1, rank == 0 ? rounds * ranks : 0) == 501);
  }
}

MPI_CASE(one_sided_swaps_have_one_winner) {
  for (const int flavor : flavors()) {
    const AnyWindow<long> window{flavor, 1};
    const long free = 0;
    const long own = rank + 1;
    long earlier = -1;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    MPI_Compare_and_swap(&own, &free, &earlier, MPI_LONG, 0, window.at(0), window);
    MPI_Win_unlock(0, window);
    long winner = window.settled()[0];
    MPI_Bcast(&winner, 1, MPI_LONG, 0, MPI_COMM_WORLD);
    EXPECT(winner > 0 && earlier == (winner == own ? 0 : winner));
  }
}

template <class Value>
struct ValueAndIndex {
  Value value;
  int index;

  bool operator==(const ValueAndIndex&) const = default;
};

/// Each rank applies `op` with `operand` to three elements of rank 0.
template <class T>
void expect_accumulated(MPI_Datatype type, MPI_Op op, T operand, T expected) {
  for (const int flavor : {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_DYNAMIC}) {
    const AnyWindow<T> window{flavor, 3};
    const std::vector<T> operands(3, operand);
    std::vector<T> fetched(3);
    MPI_Win_fence(0, window);
    MPI_Accumulate(operands.data(), 3, type, 0, window.at(0), 3, type, op, window);
    MPI_Win_fence(0, window);
    MPI_Get_accumulate(nullptr, 0, type, fetched.data(), 3, type, 0, window.at(0), 3, type,
                       MPI_NO_OP, window);
    MPI_Win_fence(0, window);
    EXPECT(fetched == std::vector<T>(3, expected));
  }
}

MPI_CASE(one_sided_accumulates_take_wide_numbers_and_pairs) {
  expect_accumulated<long double>(MPI_LONG_DOUBLE, MPI_SUM, 0.5, 0.5 * ranks);
  expect_accumulated<std::complex<double>>(MPI_C_DOUBLE_COMPLEX, MPI_SUM, {1, 2},
                                           {1.0 * ranks, 2.0 * ranks});
  expect_accumulated<ValueAndIndex<double>>(MPI_DOUBLE_INT, MPI_MAXLOC, {1.0 + rank, rank},
                                            {1.0 * ranks, ranks - 1});
  expect_accumulated<ValueAndIndex<short>>(MPI_SHORT_INT, MPI_MAXLOC,
                                           {static_cast<short>(1 + rank), 70'000 + rank},
                                           {static_cast<short>(ranks), 69'999 + ranks});
}

MPI_CASE(one_sided_accumulates_leave_the_gap_of_a_pair_alone) {
  using Pair = std::array<short, 4>;  // The value, the gap, and the index.
  for (const int flavor : flavors()) {
    const AnyWindow<Pair> window{flavor, 2};
    std::ranges::fill(window.own, Pair{0, 77, 0, 0});
    const Pair operand{5, 88, 6, 7};
    const int next = (rank + 1) % ranks;
    MPI_Win_fence(0, window);
    MPI_Accumulate(&operand, 1, MPI_SHORT_INT, next, window.at(next, 0), 1, MPI_SHORT_INT,
                   MPI_REPLACE, window);
    MPI_Accumulate(&operand, 1, MPI_SHORT_INT, next, window.at(next, 1), 1, MPI_SHORT_INT,
                   MPI_MAXLOC, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    for (const Pair& pair : window.own) EXPECT(pair == (Pair{5, 77, 6, 7}));
  }
}

MPI_CASE(one_sided_a_query_for_no_rank_is_about_the_first_with_memory) {
  const AnyWindow window{MPI_WIN_FLAVOR_CREATE, 1 + rank};
  MPI_Aint size = -1;
  int unit = 0;
  void* base = nullptr;
  MPI_Win_shared_query(window, MPI_PROC_NULL, &size, &unit, static_cast<void*>(&base));
  EXPECT(size == 0 || size == MPI_Aint{sizeof(int)});
}

MPI_CASE(one_sided_exclusive_locks_exclude_all_others) {
  constexpr int rounds = 15;
  for (const int flavor : flavors()) {
    const AnyWindow window{flavor, 2};
    for (int i = 0; i < rounds; ++i) {
      std::array<int, 2> pair{};
      MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
      MPI_Get(pair.data(), 2, MPI_INT, 0, window.at(0), 2, MPI_INT, window);
      for (int half = 0; half < 2; ++half) {
        MPI_Win_flush(0, window);
        MPI_Put(&++pair[half], 1, MPI_INT, 0, window.at(0, half), 1, MPI_INT, window);
      }
      MPI_Win_unlock(0, window);
      MPI_Win_lock_all(0, window);
      MPI_Get(pair.data(), 2, MPI_INT, 0, window.at(0), 2, MPI_INT, window);
      MPI_Win_unlock_all(window);
      EXPECT(pair[0] == pair[1] && pair[0] > i);
    }
    EXPECT(window.settled() == Ints(2, rank == 0 ? rounds * ranks : 0));
  }
}

MPI_CASE(one_sided_epochs_pair_an_origin_with_its_target) {
  const OneRank origin{previous()};
  const OneRank target{next()};
  for (const int flavor : flavors()) {
    const AnyWindow window{flavor, 1};
    for (int round = 1; round <= 6; ++round) {
      const int assertion = round > 4 ? MPI_MODE_NOCHECK : 0;
      const int value = round + rank;
      window.own[0] = 100;
      MPI_Win_post(origin.group, assertion, window);
      if (assertion != 0) MPI_Barrier(MPI_COMM_WORLD);
      MPI_Win_start(target.group, assertion, window);
      MPI_Accumulate(&value, 1, MPI_INT, next(), window.at(next()), 1, MPI_INT, MPI_SUM, window);
      MPI_Win_complete(window);
      if (round % 2 == 0) MPI_Win_wait(window);
      for (int is_over = round % 2 == 0 ? 1 : 0; is_over == 0;) MPI_Win_test(window, &is_over);
      EXPECT(window.own[0] == 100 + round + previous());
    }
  }
}

MPI_CASE(one_sided_requests_complete_before_the_epoch_ends) {
  constexpr int count = 5000;
  MPI_Datatype gaps = spaced_int();
  for (const int flavor : flavors()) {
    const AnyWindow window{flavor, count};
    const MPI_Aint start = window.at(next());
    Ints values = counting(count);
    Ints fetched = spaced(Ints(count));
    Ints earlier(count);
    std::array<MPI_Request, 2> requests{};
    MPI_Request* const first = requests.data();
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    MPI_Rput(values.data(), count, MPI_INT, next(), start, count, MPI_INT, window, first);
    MPI_Wait(first, MPI_STATUS_IGNORE);
    std::ranges::fill(values, 1);
    MPI_Win_flush_all(window);
    MPI_Rget(fetched.data(), count, gaps, next(), start, count, MPI_INT, window, first);
    MPI_Wait(first, MPI_STATUS_IGNORE);
    EXPECT(fetched == spaced(counting(count)));
    fetched[0] = 55;
    MPI_Raccumulate(values.data(), count, MPI_INT, next(), start, count, MPI_INT, MPI_SUM, window,
                    first);
    MPI_Rget_accumulate(values.data(), count, MPI_INT, earlier.data(), count, MPI_INT, next(),
                        start, count, MPI_INT, MPI_SUM, window, &requests[1]);
    MPI_Waitall(2, first, MPI_STATUSES_IGNORE);
    EXPECT(earlier == counting(count, 1) && requests[1] == MPI_REQUEST_NULL);
    MPI_Win_unlock_all(window);
    EXPECT(fetched[0] == 55 && window.settled() == counting(count, 2));
  }
  MPI_Type_free(&gaps);
}

MPI_CASE(one_sided_windows_tell_their_flavor_and_memory) {
  for (const int flavor : flavors()) {
    const AnyWindow window{flavor, 3};
    const auto attribute = [&](int key) {
      void* value = nullptr;
      int found = 0;
      MPI_Win_get_attr(window, key, static_cast<void*>(&value), &found);
      EXPECT(found == 1);
      return value;
    };
    const bool is_dynamic = flavor == MPI_WIN_FLAVOR_DYNAMIC;
    EXPECT(*static_cast<int*>(attribute(MPI_WIN_CREATE_FLAVOR)) == flavor);
    EXPECT(*static_cast<int*>(attribute(MPI_WIN_MODEL)) == MPI_WIN_UNIFIED);
    EXPECT(*static_cast<int*>(attribute(MPI_WIN_DISP_UNIT)) == window.unit);
    EXPECT(*static_cast<MPI_Aint*>(attribute(MPI_WIN_SIZE)) == (is_dynamic ? 0 : 12));
    EXPECT(attribute(MPI_WIN_BASE) == (is_dynamic ? MPI_BOTTOM : window.own.data()));
  }
}

MPI_CASE(one_sided_locks_reach_a_target_that_locks_itself_in_a_loop) {
  for (const int flavor : flavors()) {
    const AnyWindow window{flavor, 1};
    for (int round = 1; round <= 6; ++round) {
      if (rank == ranks - 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Put(&round, 1, MPI_INT, 0, window.at(0), 1, MPI_INT, window);
        MPI_Win_unlock(0, window);
      }
      const bool locks_all = round % 2 == 0;
      for (int seen = 0; rank == 0 && seen != round;) {
        locks_all ? MPI_Win_lock_all(0, window) : MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        seen = window.own[0];
        locks_all ? MPI_Win_unlock_all(window) : MPI_Win_unlock(0, window);
      }
      MPI_Barrier(MPI_COMM_WORLD);
    }
  }
}

}  // namespace
}  // namespace test
