// A communicator's operations between two ranks.

#include <halyard/memory/buffer.hpp>
#include <utility>

#include "collective/arguments.hpp"
#include "collective/exchange.hpp"
#include "collective/operations.hpp"
#include "memory/measure.hpp"

namespace halyard::collective {
namespace {

using Goal = Exchange::Goal;

Buffer copy_of(ConstView data) {
  Buffer twin = is_on_device(data) ? Buffer{MemoryKind::device, data.size(), Device::of(data)}
                                   : Buffer{MemoryKind::host, data.size()};
  copy(twin, data);
  return twin;
}

class PendingEndpoint final : public messaging::Pending, public Dependent, private Mesh::Waiter {
 public:
  PendingEndpoint(Group& group, detail::Completion& completion, Timeout timeout, int rank)
      : Pending{group.job().engine(), completion, timeout}, group_{group}, rank_{rank} {}

  void start() {
    if (const error_code obstacle = group_.obstacle(rank_)) return complete(obstacle);
    group_.add(*this);
    group_.job().mesh().connect(group_.roster()[rank_].job_rank, *this);
  }

  void cancel(const error_code& reason) override { complete(reason); }

  void check_hope() override {
    if (const error_code obstacle = group_.obstacle(rank_)) complete(obstacle);
  }

 private:
  void on_connection(Connection* connection) override {
    if (connection == nullptr) return complete(group_.explain(Error::peer_closed, rank_));
    result<Endpoint>() = detail::Access::endpoint_for(*connection);
    complete({});
  }

  Group& group_;
  int rank_;
};

}  // namespace

void begin(detail::TaggedSendRequest& request, detail::Completion& completion) {
  Group& group = group_of(*request.target);
  if (try_send(group, request.data, request.rank, request.tag))
    return request.target->engine.complete(completion);
  const auto message = outline(group, request.data, request.rank, request.tag);
  if (const error_code obstacle = group.obstacle(request.rank))
    return conclude(request.target->engine, completion, obstacle);
  auto* exchange = new Exchange{group, completion, request.options.timeout};
  exchange->send(request.rank, message);
  exchange->run();
}

void begin(detail::TaggedReceiveRequest& request, detail::Completion& completion) {
  Group& group = group_of(*request.target);
  check_receive(group, request.data, request.rank, request.tag);
  auto* exchange = new Exchange{group, completion, request.options.timeout};
  exchange->receive(request.only_probes ? Goal::peek : Goal::data, request.data, request.rank,
                    request.tag);
  exchange->run();
}

void begin(detail::SendReceiveRequest& request, detail::Completion& completion) {
  Group& group = group_of(*request.target);
  auto message = outline(group, request.input, request.destination, request.send_tag);
  check_receive(group, request.output, request.source, request.receive_tag);
  if (const error_code obstacle = group.obstacle(request.destination)) {
    return conclude(request.target->engine, completion, obstacle);
  }
  const bool sent = try_send(group, request.input, request.destination, request.send_tag);
  Buffer copy = !sent && overlap(request.input, request.output) ? copy_of(request.input) : Buffer{};
  const ConstView copied = copy;
  if (!copy.empty()) message.pieces = {&copied, 1};
  auto* exchange = new Exchange{group, completion, request.options.timeout};
  exchange->keep(std::move(copy));
  if (!sent) exchange->send(request.destination, message);
  exchange->receive(Goal::data, request.output, request.source, request.receive_tag);
  exchange->run();
}

void begin(detail::RankEndpointRequest& request, detail::Completion& completion) {
  Group& group = group_of(*request.target);
  require_rank(request.rank, group.roster().size(), "the peer");
  (new PendingEndpoint{group, completion, request.options.timeout, request.rank})->start();
}

}  // namespace halyard::collective
