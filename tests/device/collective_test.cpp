// Collectives on any kinds against the same on host memory, which is checked by itself elsewhere.

#include <cmath>
#include <deque>
#include <functional>

#include "collective/affine.hpp"
#include "collective/host_shapes.hpp"
#include "collective/stopped_rank.hpp"
#include "device/gpu.hpp"

namespace test {
namespace {

using halyard::ConstElements;
using halyard::MutableElements;
using Collective = std::function<void(ConstElements, MutableElements)>;

struct Case {
  const char* name;
  /// In parts.
  std::size_t input;
  std::size_t output;
  Collective run;
};

std::vector<Case> all_cases(halyard::Communicator& world, std::size_t count, int root,
                            bool ordered) {
  const auto ranks = static_cast<std::size_t>(world.size());
  const halyard::Reduction by = reduction_for(ordered);
  const std::vector<std::size_t> counts(ranks, count);
  std::vector<std::size_t> backwards;
  for (std::size_t rank = ranks; rank-- > 0;) backwards.push_back(rank * count);
  const halyard::Parts parts{counts, backwards};
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define CASE(name, inputs, outputs, ...)                                                          \
  Case {                                                                                          \
    #name, inputs, outputs, [=]([[maybe_unused]] ConstElements in, MutableElements out) mutable { \
      world.name(__VA_ARGS__);                                                                    \
    }                                                                                             \
  }
  // NOLINTEND(bugprone-macro-parentheses)
  return {
      CASE(broadcast, 0, 1, out, root),
      CASE(gather, 1, ranks, in, out, root),
      CASE(gatherv, 1, ranks, in, out, parts, root),
      CASE(scatter, ranks, 1, in, out, root),
      CASE(scatterv, ranks, 1, in, parts, out, root),
      CASE(allgather, 1, ranks, in, out),
      CASE(allgatherv, 1, ranks, in, out, parts),
      CASE(alltoall, ranks, ranks, in, out),
      CASE(alltoall, 0, ranks, out, out),
      CASE(alltoallv, ranks, ranks, in, counts, out, parts),
      CASE(permute, 1, 1, in, out, {{0, world.size() - 1}}),
      CASE(reduce, 1, 1, in, out, by, root),
      CASE(allreduce, 1, 1, in, out, by),
      CASE(allreduce, 0, 1, out, by),
      CASE(reduce_scatter, ranks, 1, in, out, by),
      CASE(reduce_scatterv, ranks, 1, in, counts, out, by),
      CASE(scan, 1, 1, in, out, by),
      CASE(scan, 0, 1, out, out, by),
      CASE(exscan, 1, 1, in, out, by),
      CASE(sendrecv, 1, 1, in, (world.rank() + 1) % world.size(), 0, out, halyard::any_source, 0)};
}

void check_all_cases(Rank& me, std::size_t count, int round) {
  // First all on devices, and then each rank differently.
  const auto kind = [&](int turn) {
    return round < 2 ? MemoryKind::device
                     : halyard::memory_kinds.at((round + (turn * (me.rank + 1))) % 5);
  };
  for (const Case& one : all_cases(me.world, count, round % me.size, round % 2 == 1)) {
    const Data input = pattern(one.input * count * 8, me.rank);
    Data expected = pattern(one.output * count * 8, 10 + me.rank);
    const Buffer from = buffer_of(kind(1), input);
    Buffer to = buffer_of(kind(2), expected);
    one.run(halyard::elements_of<std::uint64_t>(input),
            halyard::elements_of<std::uint64_t>(expected));
    one.run(halyard::elements_of<std::uint64_t>(from), halyard::elements_of<std::uint64_t>(to));
    if (bytes_of(to) == expected && bytes_of(from) == input) continue;
    throw std::logic_error{one.name + " of "s + std::to_string(count) + " is wrong in round " +
                           std::to_string(round)};
  }
}

void check_all_kinds(Rank& me) {
  for (int round = 0; round < 7; ++round) {
    for (const std::size_t count : {0U, 3U, 9001U}) check_all_cases(me, count, round);
  }
  check_all_cases(me, 70'001, 0);
  check_all_cases(me, 70'001, 3);
  me.world.barrier();
}

TEST_CASE("Every collective takes every kind on either side") {
  using Setting = std::pair<Layout, int>;
  const auto [layout, ranks] = GENERATE(
      Setting{Layout::shared_memory, 1}, Setting{Layout::shared_memory, 2},
      Setting{Layout::shared_memory, 3}, Setting{Layout::messages, 3}, Setting{Layout::tcp, 2});
  CAPTURE(layout, ranks);
  CHECK(Job{layout, ranks, check_all_kinds}.succeeded());
}

TEST_CASE("Every collective takes every kind across hosts", "[hosts]") {
  REQUIRE_HOSTS();
  const int ranks = GENERATE(3, 4, 5);
  CAPTURE(ranks);
  if (kSanitized && ranks == 4) return;  // Five ranks have two shares too.
  CHECK(Job{Layout::two_hosts, ranks, check_all_kinds}.succeeded());
}

void check_several_slices(Rank& me) {
  constexpr std::size_t count = kCountOfManySlicesWithDevices;
  const std::size_t block = count / me.size;
  const std::size_t all = block * me.size;
  // With mixed kinds, rank 0 has its output on the host, rank 1 its input, and rank 2 both.
  const auto kind = [&](int rank_on_host) {
    const bool is_mixed = me.argument == 1;
    return is_mixed && (me.rank == rank_on_host || me.rank == 2) ? MemoryKind::host
                                                                 : MemoryKind::device;
  };
  const auto check = [&](std::size_t inputs, std::size_t outputs, const Collective& run) {
    const Data input = pattern(inputs * 8, me.rank);
    Data expected = pattern(outputs * 8, 10 + me.rank);
    const Buffer from = buffer_of(kind(1), input);
    Buffer to = buffer_of(kind(0), expected);
    run(halyard::elements_of<std::uint64_t>(input), halyard::elements_of<std::uint64_t>(expected));
    run(halyard::elements_of<std::uint64_t>(from), halyard::elements_of<std::uint64_t>(to));
    EXPECT(bytes_of(to) == expected);
  };
  halyard::Communicator& world = me.world;
  check(0, count, [&](auto /*in*/, auto out) { world.broadcast(out, 2); });
  check(count, count, [&](auto in, auto out) { world.reduce(in, out, halyard::sum, 0); });
  check(count, count, [&](auto in, auto out) { world.allreduce(in, out, halyard::sum); });
  check(block, all, [&](auto in, auto out) { world.allgather(in, out); });
  check(all, block, [&](auto in, auto out) { world.reduce_scatter(in, out, halyard::sum); });
  world.barrier();
}

TEST_CASE("Several slices of a collective across hosts are on a device at once", "[hosts]") {
  REQUIRE_HOSTS();
  // Three ranks have one share, four have two, and five take turns to carry two.
  using Setting = std::pair<int, int>;
  const auto [ranks, is_mixed] = GENERATE(Setting{3, 0}, Setting{4, 0}, Setting{5, 1});
  CAPTURE(ranks, is_mixed);
  CHECK(Job{Layout::two_hosts, ranks, check_several_slices, is_mixed}.succeeded());
}

template <class T>
T sample(std::size_t index, int rank) {
  const int small = static_cast<int>(((index * (3 + rank)) + (index >> 4U)) % 23) - 7;
  if constexpr (requires(T value) { value.index; }) {
    return {sample<decltype(T::value)>(index / 2, rank * static_cast<int>(index % 2)), small};
  } else if constexpr (requires(T value) { value.imag(); }) {
    return {sample<typename T::value_type>(index, rank),
            sample<typename T::value_type>(index + 5, rank)};
  } else if constexpr (std::integral<T>) {
    return static_cast<T>(small * 0x0123'4567'89abLL);
  } else {
    return static_cast<T>(static_cast<float>(small) / 3);
  }
}

template <class T>
int check_operators(Rank& me) {
  constexpr std::size_t count = 1000;
  Data input(count * sizeof(T));
  const std::span<T> elements = MutableView{input}.as_span<T>();
  for (std::size_t i = 0; i < count; ++i) elements[i] = sample<T>(i, me.rank);
  int defined = 0;
  for (int code = 0; code <= static_cast<int>(halyard::maxloc); ++code) {
    const auto op = static_cast<halyard::Operator>(code);
    Data expected = input;
    Buffer on_device = buffer_of(MemoryKind::device, input);
    error_code error;
    me.world.allreduce(halyard::elements_of<T>(expected), op, error);
    if (error == Error::bad_argument) continue;
    me.world.allreduce(halyard::elements_of<T>(on_device), op);
    const Data got = bytes_of(on_device);
    EXPECT(std::ranges::equal(ConstView{got}.as_span<T>(), ConstView{expected}.as_span<T>()));
    ++defined;
  }
  return defined;
}

template <class... Ts>
int check_real_types(Rank& me) {
  int defined = 0;
  ((defined += check_operators<Ts>(me), defined += check_operators<halyard::Located<Ts>>(me)), ...);
  return defined;
}

int check_all_types(Rank& me) {
  int defined = check_real_types<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t,
                                 std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t,
                                 halyard::Float16, halyard::BFloat16, float, double>(me);
  defined += check_operators<std::complex<float>>(me);
  return defined + check_operators<std::complex<double>>(me);
}

TEST_CASE("Every operator on every type gives a device the results of the CPU") {
  CHECK(Job{
      Layout::shared_memory, 2, [](Rank& me) {
        EXPECT(check_all_types(me) == 135);
      }}.succeeded());
}

TEST_CASE("Built-in reductions run as kernels unless the memory is not aligned", "[stand-in]") {
  Job job{Layout::shared_memory, 2, [](Rank& me) {
            const std::vector<double> ones(100, 1);
            Buffer buffer{MemoryKind::device, 801};
            for (const std::size_t offset : {1U, 0U}) {
              const MutableView numbers = buffer.subview(offset, 800);
              halyard::copy(numbers, ones);
              me.world.allreduce(halyard::elements_of<double>(numbers), halyard::sum);
              EXPECT(bytes_of(numbers) == bytes_of(std::vector<double>(100, 2)));
              EXPECT(stand_in_count("kernels") == (offset == 0 ? 1 : 0));
            }
            // An input on another device.
            Buffer other{MemoryKind::device, 800, Device{1 - me.rank}};
            me.world.allreduce(halyard::elements_of<double>(buffer.subview(0, 800)),
                               halyard::elements_of<double>(other), halyard::sum);
            EXPECT(bytes_of(other) == bytes_of(std::vector<double>(100, 4)));
          }};
  CHECK(job.succeeded());
}

TEST_CASE("A large collective goes directly when all ranks have it on a device") {
  Job job{Layout::shared_memory, 3, [](Rank& me) {
            const halyard::Endpoint next = me.world.connect((me.rank + 1) % 3);
            for (const bool one_on_the_host : {true, false}) {
              const MemoryKind kind =
                  one_on_the_host && me.rank == 1 ? MemoryKind::host : MemoryKind::device;
              Buffer numbers = buffer_of(kind, std::vector<float>(300'000, 1.5F));
              me.world.allreduce(halyard::elements_of<float>(numbers), halyard::sum);
              EXPECT(bytes_of(numbers) == bytes_of(std::vector<float>(300'000, 4.5F)));
              EXPECT((next.counters().bytes_direct == 0) == one_on_the_host);
              EXPECT(next.counters().bytes_staged == 0);
              me.world.barrier();
            }
          }};
  CHECK(job.succeeded());
}

TEST_CASE("A cancellation ends an operation on a device while the other rank computes") {
  const auto what =
      GENERATE(Cancelled::send, Cancelled::receive, Cancelled::sendrecv, Cancelled::broadcast);
  CAPTURE(what);
  Job job{Layout::messages, 2,
          [](Rank& me) { cancel_beside_a_stopped_rank(me, MemoryKind::device); },
          static_cast<int>(what)};
  CHECK(take_turns(job));
}

void exchange_with_timeout(Rank& me) {
  const auto size = (static_cast<std::size_t>(me.argument) << 20U) + 100'000;
  const int other = 1 - me.rank;
  const Buffer out = buffer_of(MemoryKind::device, pattern(size, me.rank));
  Buffer in{MemoryKind::device, size};
  me.world.sendrecv(out, other, 0, in, other, 0, {.timeout = 120s});
  EXPECT(bytes_of(in) == pattern(size, other));
  const halyard::Counters counters = me.world.connect(other).counters();
  EXPECT(counters.bytes_direct + counters.bytes_staged == 2 * size);
  EXPECT((me.argument < 128 ? counters.bytes_staged : counters.bytes_direct) == 0);
  me.world.barrier();
}

TEST_CASE("Operations with a timeout go directly between devices too, up to 128 MiB") {
  const int mebibytes = GENERATE(16, 128);  // More than one relay, and more than a keeper.
  CHECK(Job{Layout::shared_memory, 2, exchange_with_timeout, mebibytes}.succeeded());
}

void send_several_with_timeouts(Rank& me) {
  std::deque<Buffer> buffers;
  std::deque<Outcome> outcomes;
  const auto data_of = [](int i) { return pattern(std::size_t{300'000} << (i % 3), i); };
  for (int i = 0; i < 6; ++i) {
    const Data data = me.rank == 0 ? data_of(i) : Data(data_of(i).size());
    const Buffer& buffer = buffers.emplace_back(buffer_of(MemoryKind::device, data));
    const auto handler = outcomes.emplace_back().handler();
    me.rank == 0 ? me.world.async_send(buffer, 1, i, {.timeout = 120s}, handler)
                 : me.world.async_receive(buffers.back(), 0, i, handler);
  }
  me.run();
  for (int i = 0; i < 6; ++i) EXPECT(outcomes[i].is({}) && bytes_of(buffers[i]) == data_of(i));
  me.world.barrier();
}

TEST_CASE("Sends that share a relay on their device do not mix") {
  CHECK(Job{Layout::shared_memory, 2, send_several_with_timeouts}.succeeded());
}

TEST_CASE("Ranks that differ in a collective on devices are told so") {
  Job job{Layout::shared_memory, 2, [](Rank& me) {
            Buffer numbers{MemoryKind::device, me.rank == 0 ? 800U : 800'000U};
            error_code error;
            me.world.allreduce(halyard::elements_of<double>(numbers), halyard::sum, error);
            expect_error(error, Error::collective_mismatch, {"100 float64", "100000 float64"});
          }};
  CHECK(job.succeeded());
}

TEST_CASE("A device that fails in a collective is named on every rank", "[stand-in]") {
  const Layout layout = GENERATE(Layout::shared_memory, Layout::tcp);
  const int count = GENERATE(100, 100'000);
  CAPTURE(layout, count);
  Job job{layout, 3,
          [](Rank& me) {
            Buffer numbers{MemoryKind::device, me.argument * sizeof(int)};
            me.world.allreduce(halyard::elements_of<int>(numbers), halyard::sum);
            me.world.barrier();
            me.parent.tell();
            me.run_until_told(me.parent);
            if (me.rank == 1) make_device_fault();
            error_code error;
            me.world.allreduce(halyard::elements_of<int>(numbers), halyard::sum, error);
            expect_error(error, Error::device_failure, {"rank 1"});
            me.parent.tell();
            me.run_until_told(me.parent);
          },
          count};
  for (int meeting = 0; meeting < 2; ++meeting) {
    job.meet();
  }
  CHECK(job.succeeded());
}

TEST_CASE("A rank whose device fails while UCX copies into it is named and the job lives on",
          "[stand-in]") {
  Job job{Layout::shared_memory, 3, [](Rank& me) {
            halyard::Communicator spare = me.world.dup();
            Buffer numbers{MemoryKind::device, 3'000'000};
            if (me.rank == 1) make_device_fault("records");
            error_code error;
            me.world.allreduce(halyard::elements_of<int>(numbers), halyard::sum, error);
            EXPECT(error == Error::device_failure);
            EXPECT(me.world.failure().rank == 1);
            int ranks = 1;
            spare.allreduce(ranks, halyard::sum);
            EXPECT(ranks == 3);
            if (me.rank != 1) spare.sendrecv(me.rank, 2 - me.rank, 0, ranks, 2 - me.rank, 0);
            spare.barrier();
          }};
  CHECK(job.succeeded());
}

}  // namespace
}  // namespace test
