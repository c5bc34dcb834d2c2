// The endpoint of a job's connection to a rank.

#include "communicator/state.hpp"
#include "messaging/adapters.hpp"

namespace halyard::communicator {
namespace {

class PendingEndpoint final : public Pending,
                              public PointToPoint,
                              public job::ConnectionTable::Waiter {
 public:
  PendingEndpoint(CommunicatorState& communicator, Request& request, Timeout timeout, int rank)
      : Pending{communicator.job().engine(), request, timeout},
        communicator_{communicator},
        rank_{rank} {
    communicator.add(*this);
  }

 private:
  [[nodiscard]] int needed_rank() const override { return rank_; }
  void fail(const error_code& obstacle) override { complete(obstacle); }

  void on_connection(Connection* connection) override {
    if (connection == nullptr) return complete(communicator_.explain(Error::peer_closed, rank_));
    result<Endpoint>() = detail::HandleAccess::endpoint_for(*connection);
    complete({});
  }

  CommunicatorState& communicator_;
  int rank_;
};

}  // namespace
}  // namespace halyard::communicator

namespace halyard::detail {

void submit(RankEndpointDescriptor& descriptor, Request& request) {
  communicator::CommunicatorState& state = communicator::communicator_of(*descriptor.target);
  const int rank = descriptor.rank;
  require_rank(rank, state.group().size(), "the peer");
  if (const error_code obstacle = state.obstacle(rank))
    return descriptor.target->engine.complete(request, obstacle);
  state.job().connections().connect(
      state.group()[rank].job_rank,
      *new communicator::PendingEndpoint{state, request, descriptor.options.timeout, rank});
}

std::string describe(const RankEndpointDescriptor& descriptor) {
  return concat("connect to rank ", descriptor.rank);
}

HALYARD_INSTANTIATE(RankEndpointDescriptor);

}  // namespace halyard::detail
