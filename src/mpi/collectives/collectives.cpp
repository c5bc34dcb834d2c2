#include "mpi/collectives/collecting.hpp"
#include "mpi/entry.hpp"

namespace halyard::mpi {

[[gnu::noinline]] std::shared_ptr<const detail::RankLists> collecting::share_lists(
    const Parts* sent, const Parts* received, std::size_t element_size) {
  const auto lists = std::make_shared<detail::RankLists>();
  if (received != nullptr) lists->output_parts = *received;
  if (sent == nullptr) return lists;
  if (element_size == 1) {
    lists->input_parts = *sent;
    return lists;
  }
  std::vector<std::size_t> counts;
  for (const Parts::Part& part : sent->list()) counts.push_back(part.count / element_size);
  lists->input_parts = counts;
  return lists;
}

[[gnu::noinline]] Packed collecting::kept_apart(Packed sent, Footprint received) {
  refuse_aliasing(sent, received);
  if (overlap(sent.view(), received.view)) sent.use_copy();
  sent.load();
  return sent;
}

namespace {

template <auto make>
constexpr auto blocking_collective = [](auto... arguments) {
  collecting::make_and_use<make, sizeof...(arguments) - 1>([](auto&& call) { perform(call); },
                                                           std::tuple{arguments...});
};

template <auto make>
constexpr auto nonblocking_collective = [](auto... arguments) {
  const std::tuple all{arguments...};
  constexpr std::size_t last = sizeof...(arguments) - 1;
  collecting::make_and_use<make, last - 1>(
      [place = &at(std::get<last>(all))]<class Call>(Call&& call) {
        *place = issue(std::forward<Call>(call), Persistent::no);
      },
      all);
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define HALYARD_MPI_FORMS(name, nonblocking_name, make)        \
  constexpr auto name = blocking_collective<collecting::make>; \
  constexpr auto nonblocking_name = nonblocking_collective<collecting::make>;
// NOLINTEND(bugprone-macro-parentheses)

HALYARD_MPI_EACH_COLLECTIVE(HALYARD_MPI_FORMS)

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT_HOT(HALYARD_MPI_COLLECTIVES)
