#include "collective_workload.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <stdexcept>

namespace bench {

using Work = CollectiveWorkload;

struct CollectiveWorkload::Kind {
  enum class Shape : std::uint8_t { whole, gathers, scatters, exchanges };

  const char* name;
  Shape shape;
  void (*step)(halyard::Communicator& world, const Work& work);
  /// Element `i` of the output, with the last step's root.
  float (*expected)(const Work& work, std::size_t i);
};

namespace {

using enum Work::Kind::Shape;
using halyard::sum;

constexpr float kSpoilt = -1;
constexpr std::size_t kPage = 4096;

// Small whole numbers, whose sums are exact in any order.
float value(int rank, std::size_t i) {
  return static_cast<float>((i % 251) + static_cast<std::size_t>(rank));
}

float sum_below(int end, std::size_t i) {
  return (static_cast<float>(end) * value(0, i)) + (static_cast<float>(end * (end - 1)) / 2);
}

std::size_t own_start(const Work& work) { return static_cast<std::size_t>(work.rank) * work.share; }
int owner(const Work& work, std::size_t i) { return static_cast<int>(i / work.share); }

float gathered(const Work& work, std::size_t i) { return value(owner(work, i), i % work.share); }
float gathered_at_root(const Work& work, std::size_t i) {
  return work.rank == work.root ? gathered(work, i) : work.output[i];
}
float scattered(const Work& work, std::size_t i) { return value(work.root, own_start(work) + i); }
float exchanged(const Work& work, std::size_t i) {
  return value(owner(work, i), own_start(work) + (i % work.share));
}
float reduced_part(const Work& work, std::size_t i) {
  return sum_below(work.ranks, own_start(work) + i);
}

constexpr auto kKinds = std::to_array<Work::Kind>({
    {"barrier", whole, [](auto& world, auto&) { world.barrier(); }, nullptr},
    // Each root sends on what it has just received, so no cache hides the copy.
    {"broadcast", whole, [](auto& world, auto& w) { world.broadcast(w.output, w.root); },
     [](auto&, std::size_t i) { return value(0, i); }},
    {"reduce", whole, [](auto& world, auto& w) { world.reduce(w.input, w.output, sum, w.root); },
     [](auto& w, std::size_t i) { return w.rank == w.root ? sum_below(w.ranks, i) : w.output[i]; }},
    {"allreduce", whole, [](auto& world, auto& w) { world.allreduce(w.input, w.output, sum); },
     [](auto& w, std::size_t i) { return sum_below(w.ranks, i); }},
    {"gather", gathers, [](auto& world, auto& w) { world.gather(w.input, w.output, w.root); },
     gathered_at_root},
    {"gatherv", gathers,
     [](auto& world, auto& w) { world.gatherv(w.input, w.output, w.counts, w.root); },
     gathered_at_root},
    {"scatter", scatters, [](auto& world, auto& w) { world.scatter(w.input, w.output, w.root); },
     scattered},
    {"scatterv", scatters,
     [](auto& world, auto& w) { world.scatterv(w.input, w.counts, w.output, w.root); }, scattered},
    {"allgather", gathers, [](auto& world, auto& w) { world.allgather(w.input, w.output); },
     gathered},
    {"allgatherv", gathers,
     [](auto& world, auto& w) { world.allgatherv(w.input, w.output, w.counts); }, gathered},
    {"alltoall", exchanges, [](auto& world, auto& w) { world.alltoall(w.input, w.output); },
     exchanged},
    {"alltoallv", exchanges,
     [](auto& world, auto& w) { world.alltoallv(w.input, w.counts, w.output, w.counts); },
     exchanged},
    {"reduce_scatter", scatters,
     [](auto& world, auto& w) { world.reduce_scatter(w.input, w.output, sum); }, reduced_part},
    {"reduce_scatterv", scatters,
     [](auto& world, auto& w) { world.reduce_scatterv(w.input, w.counts, w.output, sum); },
     reduced_part},
    {"scan", whole, [](auto& world, auto& w) { world.scan(w.input, w.output, sum); },
     [](auto& w, std::size_t i) { return sum_below(w.rank + 1, i); }},
    {"exscan", whole, [](auto& world, auto& w) { world.exscan(w.input, w.output, sum); },
     [](auto& w, std::size_t i) { return w.rank == 0 ? kSpoilt : sum_below(w.rank, i); }},
    {"permute", whole, [](auto& world, auto& w) { world.permute(w.input, w.output, w.routes); },
     [](auto& w, std::size_t i) { return value((w.rank + w.ranks - 1) % w.ranks, i); }},
});

}  // namespace

std::vector<std::string> CollectiveWorkload::names() {
  std::vector<std::string> list(kKinds.size());
  std::ranges::transform(kKinds, list.begin(), &Kind::name);
  return list;
}

CollectiveWorkload::CollectiveWorkload(const std::string& name, std::size_t bytes, int its_rank,
                                       int job_size)
    : rank{its_rank},
      ranks{job_size},
      share{std::max<std::size_t>(1, bytes / sizeof(float) / static_cast<std::size_t>(ranks))},
      counts(static_cast<std::size_t>(ranks), share),
      kind_{*std::ranges::find(kKinds, name, &Kind::name)} {
  const std::size_t all = kind_.shape == whole ? bytes / sizeof(float) : share * counts.size();
  const std::size_t stride = ((all * sizeof(float) / kPage) + 1) * kPage / sizeof(float);
  storage_.resize((2 * stride) + kPage);
  const std::size_t past_page = reinterpret_cast<std::uintptr_t>(storage_.data()) % kPage;
  const Floats aligned = Floats{storage_}.subspan((kPage - past_page) / sizeof(float));
  input = aligned.first(kind_.shape == gathers ? share : all);
  output = aligned.subspan(stride, kind_.shape == scatters ? share : all);
  for (std::size_t i = 0; i < input.size(); ++i) input[i] = value(rank, i);
  for (int source = 0; source < ranks; ++source) routes.push_back({source, (source + 1) % ranks});
}

void CollectiveWorkload::spoil() {
  std::ranges::fill(output, kSpoilt);
  if (rank == 0 && std::string_view{kind_.name} == "broadcast")
    std::ranges::copy(input, output.begin());
}

void CollectiveWorkload::run(halyard::Communicator& world, std::size_t steps) {
  root = 0;
  for (std::size_t step = 0; step < steps; ++step) {
    kind_.step(world, *this);
    if (++root == ranks) root = 0;
  }
}

void CollectiveWorkload::check(std::size_t steps) {
  root = static_cast<int>((steps - 1) % counts.size());
  // A prime stride meets every piece of a large buffer, at a new place each time.
  for (std::size_t i = 0; i < output.size(); i += output.size() - i > 4096 ? 61 : 1) {
    if (output[i] == kind_.expected(*this, i)) continue;
    throw std::runtime_error{std::string{kind_.name} + " left a wrong value at element " +
                             std::to_string(i)};
  }
}

}  // namespace bench
