// A neighbourhood exchange: one message for each edge, to the mailbox of the collectives. Messages
// with one source and tag match in order, so they need no header to tell the exchanges apart.

#include <halyard/memory/buffer.hpp>
#include <iterator>
#include <memory>
#include <set>
#include <utility>

#include "collective/failures.hpp"
#include "communicator/neighbour_parts.hpp"
#include "communicator/state.hpp"
#include "core/asio_errors.hpp"
#include "messaging/adapters.hpp"

namespace halyard::communicator {
namespace {

constexpr const char* kExchangeName = "neighbourhood exchange";

/// Neighbours wait for messages, so the ring's record of a failure does not reach them.
void report_failure(CommunicatorState& communicator, const detail::Neighbours& neighbours) {
  for (const std::vector<int>* ranks : {&neighbours.sources, &neighbours.destinations}) {
    for (const int rank : *ranks) {
      if (rank != null_rank && rank != communicator.group().rank())
        communicator.collectives().report_failure_to(rank);
    }
  }
}

class PendingExchange final : public Pending,
                              public PointToPoint,
                              public collective::ConcurrentCollective,
                              private DeferredTask {
 public:
  PendingExchange(CommunicatorState& communicator, detail::NeighbourExchangeDescriptor& exchange,
                  Request& request)
      : Pending{exchange.target->engine, request, exchange.options.timeout},
        communicator_{&communicator},
        is_held_{bool{exchange.options.queue}},
        exchange_{std::move(exchange)} {
    communicator.add(*this);
    communicator.collectives().concurrent().push_back(*this);
  }

  /// An exchange waits for its queue's turn, and later ones must not overtake it.
  void start_if_due() {
    auto& all = communicator_->collectives().concurrent();
    auto place = all.iterator_to(*this);
    const bool is_behind =
        place != all.begin() && !static_cast<PendingExchange&>(*std::prev(place)).has_started_;
    if (has_started_ || is_held_ || is_behind) return;
    if (++place != all.end()) scheduler().loop().defer(static_cast<PendingExchange&>(*place));
    has_started_ = is_busy_ = true;
    if (const error_code error = attempt([&] { start_messages(); })) [[unlikely]]
      note_fault({.rank = communicator_->group().rank(), .error = error});
    if (communicator_->is_troubled()) [[unlikely]]
      communicator_->check(*this);
    if (!edges_.empty() && !error_) communicator_->collectives().watch_concurrent();
    is_busy_ = false;
    complete_if_done();
  }

 private:
  /// The message of one edge. It deletes itself when it ends.
  struct Edge : messaging::PayloadMover, ListHook<Edge>, detail::Cached {
    Edge(PendingExchange& its_exchange, int rank) : exchange{its_exchange}, peer{rank} {
      exchange.edges_.push_back(*this);
    }

    void drop() { end_or_watch(aborted(), job::Rest::is_dropped, job::Rest::is_dropped); }
    [[nodiscard]] Direction direction() const final { return Direction::both; }
    [[nodiscard]] virtual diagnosis::Operation state() const = 0;

    PendingExchange& exchange;
    int peer;

   protected:
    ~Edge() = default;
  };

  struct Send final : job::RankSend, Edge {
    Send(PendingExchange& its_exchange, int rank, const protocol::MessageOutline& message)
        : job::RankSend{message}, Edge{its_exchange, rank} {}

    void finish(const error_code& error) override {
      if (error) exchange.note_fault({.rank = peer, .error = error});
      exchange.end_edge(this);
    }
    [[nodiscard]] diagnosis::Operation state() const override {
      return {.kind = diagnosis::Operation::Kind::send,
              .flags = stage > Stage::announced ? diagnosis::Operation::kMoves : 0U,
              .peer = peer,
              .bytes = pieces.views().front().size()};
    }
    [[nodiscard]] bool is_cancellable() const override { return exchange.has_timeout_or_ticket(); }
    Connection* try_cancel(const error_code& reason, job::Rest rest) override {
      return withdraw(reason, rest);
    }
  };

  struct Receive final : job::RankReceive, Edge {
    Receive(PendingExchange& its_exchange, int rank, MutableView data)
        : job::RankReceive{its_exchange.communicator_->collectives().mailbox(), Goal::data, data,
                           rank, static_cast<int>(its_exchange.wire_tag())},
          Edge{its_exchange, rank} {}

    void finish(const error_code& error) override {
      if (error && error != Error::buffer_too_small) {
        exchange.note_fault({.rank = peer, .error = error});
      } else if (found.size() != capacity) {
        exchange.note_fault({.rank = peer, .bytes_sent = found.size(), .bytes_expected = capacity});
      }
      exchange.end_edge(this);
    }
    [[nodiscard]] diagnosis::Operation state() const override {
      return {.kind = diagnosis::Operation::Kind::receive,
              .flags = is_matched() ? diagnosis::Operation::kMoves : 0U,
              .peer = peer,
              .bytes = capacity};
    }
    [[nodiscard]] bool is_cancellable() const override { return exchange.has_timeout_or_ticket(); }
    Connection* try_cancel(const error_code& reason, job::Rest rest) override {
      return withdraw(reason, rest);
    }
  };

  [[nodiscard]] MessageId wire_tag() const {
    return kFirstTag + static_cast<MessageId>(exchange_.tag);
  }

  // The sends go first, so that all else is done while they are on their way.
  void start_messages() {
    const int own = communicator_->group().rank();
    const auto& [sources, destinations] = *exchange_.neighbours;
    for_each_part(destinations, exchange_.inputs, [&](int rank, const ConstView& part) {
      if (rank != own) send(rank, part);
    });
    for_each_part(sources, exchange_.outputs, [&](int rank, MutableView part) {
      if (rank == own) return;
      communicator_->watch(rank);
      communicator_->job().engine().matcher().start(*new Receive{*this, rank, part});
    });
    for_each_own_part(exchange_, own, [](MutableView to, ConstView from) { copy(to, from); });
  }

  void send(int rank, const ConstView& part) {
    const job::Group& group = communicator_->group();
    const protocol::MessageOutline message{
        .id = wire_tag(),
        .flags = protocol::kTagged,
        .pieces = {&part, 1},
        .label = {group[rank].mailboxes.collective, static_cast<std::uint32_t>(group.rank())}};
    job::ConnectionTable& connections = communicator_->job().connections();
    Connection* const connection = connections.connection_to(group[rank].job_rank);
    if (connection == nullptr ||
        !connection->channel().sender().try_send(message, Protocol::automatic))
      (new Send{*this, rank, message})->start(connections, group[rank].job_rank);
  }

  template <class Ended>
  void end_edge(Ended* edge) {
    delete edge;
    complete_if_done();
  }

  // After a fault it waits for `abandon`, which brings the cause that all ranks report.
  void complete_if_done() {
    if (edges_.empty() && !is_busy_ && (!fault_ || error_)) complete(error_code{error_});
  }

  // Called from inside the protocol, which failing the collectives would enter again.
  [[gnu::noinline]] void note_fault(const collective::Mismatch& fault) {
    if (fault_ || error_) return;
    fault_ = std::make_unique<collective::Mismatch>(fault);
    scheduler().loop().defer(*this);
  }

  void run_deferred() override {
    if (error_) return;
    if (!fault_) return start_if_due();
    collective::Sequencer& sequencer = communicator_->collectives();
    const job::Group& group = communicator_->group();
    if (sequencer.failure().error) return;
    if (!fault_->error) {
      const std::string text = concat(
          "in a ", kExchangeName, ", ", group.name(fault_->rank), " sent ", fault_->bytes_sent,
          " bytes, but ", group.name(group.rank()), " expected ", fault_->bytes_expected);
      sequencer.fail({explained(Error::collective_mismatch, text), fault_->rank});
    } else if (collective::is_of_own_memory(fault_->error) || fault_->rank == group.rank()) {
      sequencer.fail(collective::failure_by_own_fault(group, kExchangeName, fault_->error,
                                                      fault_->error.message()));
    } else {
      sequencer.fail_soon_for_leave_of(fault_->rank);
    }
  }

  void on_queue_turn() override {
    is_held_ = false;
    scheduler().loop().defer(*this);
  }

  void cancel(const error_code& reason) override {
    if (error_) return;
    communicator_->collectives().give_up(kExchangeName,
                                         edges_.empty() ? kNobody : edges_.back().peer, reason);
  }

  void abandon(const error_code& error) override {
    error_ = error;
    leave_list<PointToPoint>(*this);
    leave_list<ConcurrentCollective>(*this);
    report_failure(*std::exchange(communicator_, nullptr), *exchange_.neighbours);
    scheduler().note_setback();
    const bool was_busy = std::exchange(is_busy_, true);
    List<Edge, Edge> rest;
    rest.swap(edges_);
    while (!rest.empty()) {
      Edge& edge = rest.front();
      edges_.splice(edges_.end(), rest, rest.begin());
      edge.drop();
    }
    is_busy_ = was_busy;
    complete_if_done();
  }

  void add_awaited_to(std::set<int>& ranks) const override {
    for (const Edge& edge : edges_) {
      if (edge.state().flags == 0) ranks.insert(edge.peer);
    }
  }

  // Any other edge has a connection, which ends it if its rank goes.
  [[nodiscard]] int needed_rank() const override {
    for (const Edge& edge : edges_) {
      const diagnosis::Operation state = edge.state();
      if (state.kind == diagnosis::Operation::Kind::receive && state.flags == 0 &&
          communicator_->is_obstructed(edge.peer))
        return edge.peer;
    }
    return kNoRank;
  }

  void fail(const error_code& obstacle) override {
    if (!communicator_->is_obstructed(kNoRank))
      return note_fault({.rank = needed_rank(), .error = obstacle});
    if (obstacle == aborted()) cancel(obstacle);
    abandon(obstacle);
  }

  collective::Reporter::Entry entry() override {
    if (edges_.empty()) return {};
    diagnosis::Operation operation = edges_.back().state();
    operation.tag = exchange_.tag;
    return {operation, this};
  }

  [[nodiscard]] Inquirer* inquirer() const override {
    return CommunicatorState::inquirer_for(*this, communicator_);
  }

  /// Null once `error_` is set.
  CommunicatorState* communicator_;
  bool is_held_;
  bool has_started_ = false;
  /// Edges are being started or dropped, so the end of one must not complete the exchange.
  bool is_busy_ = false;
  detail::NeighbourExchangeDescriptor exchange_;
  /// Those that have not ended: the sends, and then the receives.
  List<Edge, Edge> edges_;
  std::unique_ptr<collective::Mismatch> fault_;
  error_code error_;
};

}  // namespace
}  // namespace halyard::communicator

namespace halyard::detail {

void submit(NeighbourExchangeDescriptor& descriptor, Request& request) {
  Scheduler& scheduler = descriptor.target->engine;
  if (descriptor.refusal) return scheduler.complete(request, descriptor.refusal);
  communicator::CommunicatorState& state = communicator::communicator_of(*descriptor.target);
  communicator::check_parts(descriptor, state.group().rank());
  if (const error_code& failure = state.collectives().failure().error) [[unlikely]] {
    communicator::report_failure(state, *descriptor.neighbours);
    return scheduler.complete(request, failure);
  }
  (new communicator::PendingExchange{state, descriptor, request})->start_if_due();
}

void submit_held(NeighbourExchangeDescriptor& descriptor, Request& request) {
  submit(descriptor, request);
}

std::string describe(const NeighbourExchangeDescriptor& /*descriptor*/) {
  return communicator::kExchangeName;
}

HALYARD_INSTANTIATE_POLLED(NeighbourExchangeDescriptor);

}  // namespace halyard::detail
