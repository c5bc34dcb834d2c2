#include "communicator/mpi_support.hpp"

#include "communicator/failure_watch.hpp"
#include "core/asio_errors.hpp"

namespace halyard::communicator {
namespace {

struct DependentDuplicate {
  explicit DependentDuplicate(Communicator its_parent) : parent{std::move(its_parent)} {}

  Communicator parent;
  Communicator copy = parent.dup();
  // The parent's end with the worker is no failure: other ranks may still finish a collective.
  FailureWatch watch{communicator_behind(parent), {}, [this](const error_code& error) {
                       if (error != aborted()) fail_collectives_of(copy)(error);
                     }};
};

}  // namespace

detail::Object* target_of(const Communicator& handle) {
  return detail::HandleAccess::state_of(handle);
}

std::vector<int> job_ranks_of(const Communicator& handle) {
  const job::Group& group = communicator_behind(handle).group();
  std::vector<int> ranks;
  ranks.reserve(static_cast<std::size_t>(group.size()));
  for (int rank = 0; rank < group.size(); ++rank) ranks.push_back(group[rank].job_rank);
  return ranks;
}

int node_of(const Communicator& handle) {
  const job::Job& job = communicator_behind(handle).job();
  return job.peer_info(job.rank()).node;
}

std::shared_ptr<const Communicator> dependent_duplicate(Communicator parent) {
  const auto made = std::make_shared<DependentDuplicate>(std::move(parent));
  return {made, &made->copy};
}

int key_within_group(Communicator both, int boundary, int key) {
  std::vector<int> keys(static_cast<std::size_t>(both.size()));
  both.allgather(key, keys);
  const auto order_of = [&](int rank) {
    return std::tuple{rank >= boundary, keys[static_cast<std::size_t>(rank)], rank};
  };
  const auto own = order_of(both.rank());
  int earlier = 0;
  for (int rank = 0; rank < std::ssize(keys); ++rank) earlier += order_of(rank) < own ? 1 : 0;
  return earlier;
}

void limit_sources(const Communicator& handle, int first, int count) {
  const Scheduler::Guard guard{target_of(handle)->engine};
  communicator_behind(handle).limit_sources(first, count);
}

void run_on_behalf_of(const Communicator& parent, const Communicator& helper,
                      const std::function<void()>& collectives) {
  const FailureWatch watch{communicator_behind(parent), job_ranks_of(parent),
                           fail_collectives_of(helper)};
  collectives();
}

void set_fails_at_any_death(const Communicator& handle, bool fails) {
  const Scheduler::Guard guard{target_of(handle)->engine};
  communicator_behind(handle).set_fails_at_any_death(fails && handle.size() > 1);
}

detail::FetchDescriptor fetch_of(const Message& message, MutablePieces pieces) {
  return detail::HandleAccess::fetch_of(message, std::move(pieces));
}

Reduction reduction_by(detail::Kernel kernel, std::shared_ptr<const void> function,
                       ElementType type, Commutative commutative) {
  return collective::Reducer::reduction_by(kernel, std::move(function), type, commutative);
}

void reduce_into(MutableView right, ConstView left, const Reduction& reduction, ElementType type) {
  collective::Reducer{reduction, type}(right.data(), left.data(), right.data(), right.size());
}

void ask_launcher_to_abort(int status) { bootstrap::ask_for_abort(status); }

}  // namespace halyard::communicator
