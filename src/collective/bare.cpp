#include "collective/bare.hpp"

#include <algorithm>

#include "collective/bare_batch.hpp"
#include "collective/bare_receiving.hpp"
#include "collective/exchange.hpp"
#include "collective/operations.hpp"
#include "core/explained.hpp"
#include "memory/measure.hpp"
#include "messaging/operations.hpp"

namespace halyard::collective {
namespace {

using detail::Completion;
using messaging::Engine;

// Each returns the exchange that it made, which is gone once the completion is done.

Exchange* begin_bare(BareSend& request, Completion& completion, bool is_awaited) {
  Group& group = group_of(*request.target);
  if (request.protocol == Protocol::automatic &&
      try_send(group, request.data, request.rank, request.tag)) {
    request.target->engine.complete(completion);
    return nullptr;
  }
  const auto message = outline(group, request.data, request.rank, request.tag);
  if (const error_code obstacle = group.obstacle(request.rank)) {
    conclude(request.target->engine, completion, obstacle);
    return nullptr;
  }
  if (!is_awaited && try_batch(group, request.rank, message, request.protocol, completion))
    return nullptr;
  auto* exchange = new Exchange{group, completion, {}};
  exchange->send(request.rank, message, request.protocol);
  exchange->run();
  return exchange;
}

Exchange* begin_bare(BareFetch& request, Completion& completion, bool /*is_awaited*/) {
  auto fetch = detail::Access::fetch_of(*request.claimed, std::move(request.pieces));
  messaging::begin(fetch, completion);
  return nullptr;
}

Exchange* begin_bare(detail::CollectiveRequest& request, Completion& completion, bool is_awaited) {
  begin(request, completion, is_awaited);
  return nullptr;
}

Exchange* begin_bare(detail::SplitRequest& request, Completion& completion, bool /*is_awaited*/) {
  begin(request, completion);
  return nullptr;
}

template <class Request>
Exchange* try_begin(Request& request, Completion& completion, bool is_awaited) {
  try {
    return begin_bare(request, completion, is_awaited);
  } catch (const system_error& error) {
    conclude(request.target->engine, completion, explained(error));
    return nullptr;
  }
}

[[gnu::noinline]] bool is_refused(const BareReceive& request, Completion& completion) {
  try {
    check_receive(group_of(*request.target), request.data, request.rank, request.tag);
    return false;
  } catch (const system_error& error) {
    conclude(request.target->engine, completion, explained(error));
    return true;
  }
}

BareReceiving* try_receive(const BareReceive& request, detail::CompletionOf<Status>& completion,
                           bool is_awaited) {
  const bool is_usual = request.rank >= 0 && request.tag >= 0 && is_plain(request.data) &&
                        request.rank < group_of(*request.target).roster().size();
  if (!is_usual && is_refused(request, completion)) return nullptr;
  return BareReceiving::start(request, completion, is_awaited);
}

bool has_ended(const Started* operation) {
  return operation->is_done || operation->completion->done;
}

void wait_for_one(Engine& engine, const Started& operation, const Engine::Visit& visit) {
  if (has_ended(&operation)) return;
  if (operation.receive != nullptr) operation.receive->note_awaited();
  engine.wait_for(*operation.completion, visit);
}

void wait_for_any(Job& job, std::span<Started* const> operations, const Engine::Visit& visit) {
  const auto is_hopeless = [](const Started* operation) {
    return operation->receive != nullptr && operation->receive->is_hopeless();
  };
  job.engine().wait_until(
      [&] {
        return std::ranges::any_of(operations, has_ended) ||
               (job.has_any_left() && std::ranges::all_of(operations, is_hopeless));
      },
      visit);
  if (std::ranges::none_of(operations, has_ended))
    wait_for_one(job.engine(), *operations.front(), visit);
}

}  // namespace

template <class Request>
Started start_bare(Request& request, Completion& completion) {
  const Engine::Visit visit{request.target->engine};
  Exchange* const exchange = try_begin(request, completion, false);
  return {.completion = &completion, .send = exchange, .is_done = completion.done};
}

template <class Request>
void run_bare(Request& request, Completion& completion) {
  Engine& engine = request.target->engine;
  const Engine::Visit visit{engine};
  try_begin(request, completion, true);
  engine.wait_for(completion, visit);
}

template Started start_bare(BareSend&, Completion&);
template Started start_bare(BareFetch&, Completion&);
template Started start_bare(detail::CollectiveRequest&, Completion&);
template Started start_bare(detail::SplitRequest&, Completion&);
template void run_bare(BareSend&, Completion&);
template void run_bare(BareFetch&, Completion&);
template void run_bare(detail::CollectiveRequest&, Completion&);
template void run_bare(detail::SplitRequest&, Completion&);

[[gnu::flatten]] Started start_bare(BareReceive& request,
                                    detail::CompletionOf<Status>& completion) {
  const Engine::Visit visit{request.target->engine};
  BareReceiving* const receive = try_receive(request, completion, false);
  return {.completion = &completion, .receive = receive, .is_done = completion.done};
}

[[gnu::flatten]] void run_bare(BareReceive& request, detail::CompletionOf<Status>& completion) {
  Engine& engine = request.target->engine;
  const Engine::Visit visit{engine};
  try_receive(request, completion, true);
  engine.wait_for(completion, visit);
}

void probe_once(BareReceive& request, detail::CompletionOf<Status>& completion) {
  Engine& engine = request.target->engine;
  const Engine::Visit visit{engine};
  BareReceiving* const receive = try_receive(request, completion, false);
  engine.poll_once();
  if (!completion.done) receive->cancel_if_unmatched();
}

void advance(detail::Object& target, std::span<Started* const> operations, Until until) {
  Engine& engine = target.engine;
  const Engine::Visit visit{engine};
  if (until == Until::now) {
    engine.poll_once();
  } else if (until == Until::any_is_done) {
    wait_for_any(group_of(target).job(), operations, visit);
  } else {
    // Also if all are done, lest a rank that only sends never hear of the others.
    if (std::ranges::all_of(operations, has_ended)) engine.note_blocking_call(visit);
    for (const Started* operation : operations) wait_for_one(engine, *operation, visit);
  }
  for (Started* operation : operations) operation->is_done = has_ended(operation);
}

void withdraw(detail::Object& target, const Started& operation) {
  const Engine::Visit visit{target.engine};
  if (has_ended(&operation)) return;
  if (operation.receive != nullptr) return operation.receive->cancel_if_unmatched();
  Job& job = group_of(target).job();
  Connection* const asked =
      operation.send != nullptr ? operation.send->cancel_if_unmatched() : nullptr;
  if (asked == nullptr || asked != job.mesh().connection_to(job.rank())) return;
  // This very process is the receiver, so its answer can be had now.
  protocol::Channel& channel = asked->use();
  channel.ping();
  target.engine.wait_until(
      [&, before = channel.acks()] { return channel.acks() != before || channel.ended(); }, visit);
}

detail::Object* target_of(const Communicator& communicator) {
  return detail::Access::state_of(communicator);
}

std::vector<int> job_ranks_of(const Communicator& communicator) {
  const Roster& roster = group_of(*target_of(communicator)).roster();
  std::vector<int> ranks;
  ranks.reserve(static_cast<std::size_t>(roster.size()));
  for (int rank = 0; rank < roster.size(); ++rank) ranks.push_back(roster[rank].job_rank);
  return ranks;
}

Communicator form_among(Communicator& parent, std::span<const int> ranks, int tag) {
  const Group& group = group_of(*target_of(parent));
  Engine& engine = group.job().engine();
  const auto in_gate = [&](auto action) {
    const Engine::Visit visit{engine};
    return action();
  };
  auto mailboxes = in_gate([&] { return std::make_unique<Mailboxes>(engine.matcher()); });
  std::vector<MailboxIds> ids(ranks.size(), mailboxes->ids());
  const error_code error = attempt([&] {
    if (parent.rank() != ranks.front()) {
      parent.send(ids.front(), ranks.front(), tag);
      parent.receive(ids, ranks.front(), tag);
      return;
    }
    for (std::size_t i = 1; i < ranks.size(); ++i) parent.receive(ids[i], ranks[i], tag);
    for (const int rank : ranks.subspan(1)) parent.send(ids, rank, tag);
  });
  Communicator by_messages = in_gate([&] {
    std::unique_ptr<Mailboxes> own = std::move(mailboxes);
    if (error) throw system_error{error};
    std::vector<Roster::Member> members;
    members.reserve(ranks.size());
    for (const int rank : ranks)
      members.push_back({group.roster()[rank].job_rank, ids[members.size()]});
    Roster roster{group.job(), std::move(members)};
    roster.dissolve_clusters();
    return Group::create(group.shared_job(), std::move(roster), std::move(own), {});
  });
  // A copy gets shared memory, as any new communicator does.
  return ranks.size() == 1 ? by_messages : by_messages.dup();
}

Reduction reduction_by(detail::Kernel kernel, std::shared_ptr<const void> function,
                       ElementType type, Commutative commutative) {
  return Reducer::reduction_by(kernel, std::move(function), type, commutative);
}

void reduce_into(MutableView right, ConstView left, const Reduction& reduction, ElementType type) {
  Reducer{reduction, type}(right.data(), left.data(), right.data(), right.size());
}

void ask_launcher_to_abort(int status) { bootstrap::ask_for_abort(status); }

}  // namespace halyard::collective
