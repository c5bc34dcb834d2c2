// Each collective: blocking and not, on plain ints and on ints with gaps, apart and in place.

#include <algorithm>
#include <functional>

#include "mpi/harness.hpp"

namespace test {
namespace {

struct Form {
  /// Runs the blocking function or the other.
  template <class... Arguments>
  void call(auto blocking, auto nonblocking, Arguments... arguments) const {
    if (blocks) {
      blocking(arguments..., MPI_COMM_WORLD);
      return;
    }
    MPI_Request request = MPI_REQUEST_NULL;
    nonblocking(arguments..., MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }

  [[nodiscard]] Ints laid_out(const Ints& values) const {
    return type == MPI_INT ? values : spaced(values);
  }
  [[nodiscard]] Ints blank(int length) const {
    return laid_out(Ints(static_cast<std::size_t>(length), -1));
  }
  [[nodiscard]] const void* source(const Ints& data, bool may_be_in_place = true) const {
    return is_in_place && may_be_in_place ? MPI_IN_PLACE : data.data();
  }

  bool blocks;
  bool is_in_place;
  MPI_Datatype type;
  int count;
  int root;
};

void for_each_form(const std::function<void(const Form&)>& body) {
  MPI_Datatype with_gaps = spaced_int();
  int root = 0;
  for (const int count : {0, 3, 20'000}) {
    for (const unsigned bits : {0U, 3U, 5U, 6U}) {
      body({(bits & 1U) != 0, (bits & 2U) != 0, (bits & 4U) != 0 ? with_gaps : MPI_INT, count,
            root++ % ranks});
    }
  }
  MPI_Type_free(&with_gaps);
}

Ints message(int from, int to, int count) { return counting(count, (1000 * from) + (100 * to)); }

/// Parts in the opposite order of the ranks with gaps between them, or evenly packed.
struct Division {
  Division(int each, bool is_uneven, int other = 0) {
    counts.resize(static_cast<std::size_t>(ranks));
    offsets.resize(counts.size());
    for (int step = 0; step < ranks; ++step) {
      const int owner = is_uneven ? ranks - 1 - step : step;
      offsets.at(static_cast<std::size_t>(owner)) = total;
      const int count = is_uneven ? each * ((owner + other) % 3) : each;
      counts.at(static_cast<std::size_t>(owner)) = count;
      total += count + (is_uneven ? 1 : 0);
    }
  }

  [[nodiscard]] int own() const { return counts.at(static_cast<std::size_t>(rank)); }

  /// `fill(rank, count)` gives a part.
  [[nodiscard]] Ints filled(const std::function<Ints(int, int)>& fill) const {
    Ints all(static_cast<std::size_t>(total), -1);
    for (std::size_t i = 0; i < counts.size(); ++i)
      std::ranges::copy(fill(static_cast<int>(i), counts[i]), all.begin() + offsets[i]);
    return all;
  }

  Ints counts;
  Ints offsets;
  int total = 0;
};

Ints from_each(int owner, int count) { return message(owner, 0, count); }
Ints only_own(int owner, int count) { return owner == rank ? from_each(owner, count) : Ints{}; }

MPI_CASE(broadcast_reaches_all) {
  for_each_form([](const Form& form) {
    const Ints expected = form.laid_out(counting(form.count));
    Ints data = rank == form.root ? expected : form.blank(form.count);
    form.call(MPI_Bcast, MPI_Ibcast, data.data(), form.count, form.type, form.root);
    form.call(MPI_Barrier, MPI_Ibarrier);
    EXPECT(data == expected);
  });
}

void gather(const Form& form, bool is_uneven, bool for_all) {
  const Division parts{form.count, is_uneven};
  const bool receives = for_all || rank == form.root;
  const Ints own = from_each(rank, parts.own());
  Ints all = form.is_in_place ? form.laid_out(parts.filled(only_own)) : form.blank(parts.total);
  const auto run = [&](auto blocking, auto nonblocking, auto... rest) {
    form.call(blocking, nonblocking, form.source(own, receives), parts.own(), MPI_INT,
              receives ? all.data() : nullptr, rest...);
  };
  const int* counts = receives ? parts.counts.data() : nullptr;
  if (is_uneven && for_all)
    run(MPI_Allgatherv, MPI_Iallgatherv, counts, parts.offsets.data(), form.type);
  if (is_uneven && !for_all)
    run(MPI_Gatherv, MPI_Igatherv, counts, parts.offsets.data(), form.type, form.root);
  if (!is_uneven && for_all) run(MPI_Allgather_c, MPI_Iallgather_c, form.count, form.type);
  if (!is_uneven && !for_all) run(MPI_Gather, MPI_Igather, form.count, form.type, form.root);
  EXPECT(!receives || all == form.laid_out(parts.filled(from_each)));
}

MPI_CASE(gathers_put_each_part_in_its_place) {
  for_each_form([](const Form& form) {
    for (const unsigned bits : {0U, 1U, 2U, 3U}) gather(form, (bits & 1U) != 0, (bits & 2U) != 0);
  });
}

MPI_CASE(scatters_give_each_rank_its_part) {
  for_each_form([](const Form& form) {
    for (const bool is_uneven : {false, true}) {
      const Division parts{form.count, is_uneven};
      const Ints all = rank == form.root ? form.laid_out(parts.filled(from_each)) : Ints{};
      Ints own(static_cast<std::size_t>(parts.own()));
      void* target = form.is_in_place && rank == form.root ? MPI_IN_PLACE : own.data();
      if (is_uneven) {
        const std::vector<MPI_Count> counts{parts.counts.begin(), parts.counts.end()};
        const std::vector<MPI_Aint> offsets{parts.offsets.begin(), parts.offsets.end()};
        form.call(MPI_Scatterv_c, MPI_Iscatterv_c, all.data(), counts.data(), offsets.data(),
                  form.type, target, parts.own(), MPI_INT, form.root);
      } else {
        form.call(MPI_Scatter, MPI_Iscatter, all.data(), form.count, form.type, target, form.count,
                  MPI_INT, form.root);
      }
      EXPECT(target == MPI_IN_PLACE || own == from_each(rank, parts.own()));
    }
  });
}

MPI_CASE(all_to_all_transposes) {
  for_each_form([](const Form& form) {
    for (const char suffix : {' ', 'v', 'w'}) {
      const Division parts{form.count, suffix != ' ', rank};
      const Ints out =
          form.laid_out(parts.filled([](int to, int count) { return message(rank, to, count); }));
      Ints in = form.is_in_place ? out : form.blank(parts.total);
      Ints offsets = parts.offsets;
      const std::vector types(offsets.size(), form.type);
      const auto run = [&](auto blocking, auto nonblocking, auto... side) {
        form.call(blocking, nonblocking, form.source(out), side..., in.data(), side...);
      };
      if (suffix == ' ') run(MPI_Alltoall, MPI_Ialltoall, form.count, form.type);
      if (suffix == 'v')
        run(MPI_Alltoallv, MPI_Ialltoallv, parts.counts.data(), offsets.data(), form.type);
      for (int& offset : offsets) offset *= form.type == MPI_INT ? 4 : 8;
      if (suffix == 'w')
        run(MPI_Alltoallw, MPI_Ialltoallw, parts.counts.data(), offsets.data(), types.data());
      EXPECT(in == form.laid_out(parts.filled(
                       [](int from, int count) { return message(from, rank, count); })));
    }
  });
}

void add_spaced(void* in, void* in_and_out, int* count, MPI_Datatype* /*type*/) {
  for (int i = 0; i < 2 * *count; i += 2)
    static_cast<int*>(in_and_out)[i] += static_cast<int*>(in)[i];
}

/// The sum of `counting(count, first + rank)` over the lowest ranks.
Ints sum_over(int lowest, int count, int first = 0) {
  Ints sums = counting(count, first);
  for (int& sum : sums) sum = (sum * lowest) + (lowest * (lowest - 1) / 2);
  return sums;
}

void for_each_sum(const std::function<void(const Form&, MPI_Op)>& body) {
  MPI_Op own = MPI_OP_NULL;
  MPI_Op_create(add_spaced, 1, &own);
  for_each_form([&](const Form& form) { body(form, form.type == MPI_INT ? MPI_SUM : own); });
  MPI_Op_free(&own);
}

MPI_CASE(reductions_and_scans_add_up) {
  for_each_sum([](const Form& form, MPI_Op op) {
    const Ints own = form.laid_out(counting(form.count, rank));
    const auto gives = [&](int lowest, bool receives, auto blocking, auto nonblocking,
                           auto... root) {
      Ints result = form.is_in_place ? own : form.blank(form.count);
      form.call(blocking, nonblocking, form.source(own, receives), result.data(), form.count,
                form.type, op, root...);
      return !receives || lowest == 0 || result == form.laid_out(sum_over(lowest, form.count));
    };
    EXPECT(gives(ranks, rank == form.root, MPI_Reduce, MPI_Ireduce, form.root));
    EXPECT(gives(ranks, true, MPI_Allreduce, MPI_Iallreduce));
    EXPECT(gives(rank + 1, true, MPI_Scan, MPI_Iscan));
    EXPECT(gives(rank, true, MPI_Exscan, MPI_Iexscan));
  });
}

MPI_CASE(reduce_scatter_gives_each_rank_its_part_of_the_sum) {
  for_each_sum([](const Form& form, MPI_Op op) {
    for (const bool is_uneven : {false, true}) {
      const Division parts{form.count, is_uneven, 1};
      const int total = std::reduce(parts.counts.begin(), parts.counts.end());
      const Ints own = form.laid_out(counting(total, rank));
      Ints result = form.is_in_place ? own : form.blank(parts.own());
      if (is_uneven) {
        form.call(MPI_Reduce_scatter, MPI_Ireduce_scatter, form.source(own), result.data(),
                  parts.counts.data(), form.type, op);
      } else {
        form.call(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, form.source(own),
                  result.data(), form.count, form.type, op);
      }
      const int first = std::reduce(parts.counts.begin(), parts.counts.begin() + rank);
      result.resize(form.blank(parts.own()).size());
      EXPECT(result == form.laid_out(sum_over(ranks, parts.own(), first)));
    }
  });
}

MPI_CASE(the_two_buffers_of_a_collective_may_be_interleaved) {
  Ints all(2 * static_cast<std::size_t>(ranks), rank);
  const Ints ones(static_cast<std::size_t>(ranks), 1);
  Ints offsets = counting(ranks);
  for (int& offset : offsets) offset *= 2;
  MPI_Alltoallv(all.data(), ones.data(), offsets.data(), MPI_INT, &all[1], ones.data(),
                offsets.data(), MPI_INT, MPI_COMM_WORLD);
  for (std::size_t i = 0; i < all.size(); ++i)
    EXPECT(all[i] == (i % 2 == 0 ? rank : static_cast<int>(i / 2)));
}

MPI_CASE(a_root_only_reads_what_it_sends) {
  static const int constant[64] = {7};
  int own = 0;
  MPI_Scatter(constant, 1, MPI_INT, rank == 0 ? MPI_IN_PLACE : &own, 1, MPI_INT, 0, MPI_COMM_WORLD);
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it is in read-only pages
  MPI_Bcast(rank == 0 ? const_cast<int*>(constant) : &own, 1, MPI_INT, 0, MPI_COMM_WORLD);
  EXPECT(own == (rank == 0 ? 0 : 7));
}

}  // namespace
}  // namespace test
