#include "mpi/collectives/collecting.hpp"
#include "mpi/entry.hpp"
#include "mpi/info.hpp"

namespace halyard::mpi {
namespace {

/// A persistent collective. Ranks may start theirs in different orders, so each has a communicator
/// of its own.
template <class Call>
struct Repeating {
  using Result = void;

  explicit Repeating(Call&& its_call) : call{std::move(its_call)} {
    descriptor.target = communicator::target_of(*own);
  }

  static bool has_peer() { return true; }

  [[nodiscard]] auto prepare() const {
    call.load_again();
    return descriptor;
  }

  void finish(const detail::RequestOf<Result>& request, MPI_Status* status) const {
    call.finish(request, status);
  }

  static FinalizePolicy finalize_policy() { return FinalizePolicy::nothing; }

  Call call;
  Comm& comm = call.comm;
  decltype(std::declval<Call&>().prepare()) descriptor = call.prepare();
  std::shared_ptr<const Communicator> own = communicator::dependent_duplicate(comm.native);
};

template <auto make>
constexpr auto persistent_collective = [](auto... arguments) {
  const std::tuple all{arguments...};
  constexpr std::size_t last = sizeof...(arguments) - 1;
  MPI_Request& handle = at(std::get<last>(all));
  check_info(std::get<last - 1>(all));
  collecting::make_and_use<make, last - 2>(
      [place = &handle]<class Call>(Call call) {
        *place = issue(Repeating<Call>{std::move(call)}, Persistent::yes);
      },
      all);
};

// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are names
#define HALYARD_MPI_PERSISTENT_FORM(name, nonblocking_name, make) \
  constexpr auto name##_init = persistent_collective<collecting::make>;

HALYARD_MPI_EACH_COLLECTIVE(HALYARD_MPI_PERSISTENT_FORM)

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_PERSISTENT_COLLECTIVES)
