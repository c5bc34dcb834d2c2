#include "collective/bare_receiving.hpp"

#include <utility>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "memory/measure.hpp"

namespace halyard::collective {
namespace {

Incoming::Goal goal_of(const BareReceive& request) {
  using Goal = Incoming::Goal;
  if (!request.only_probes) return Goal::data;
  return request.claimed == nullptr ? Goal::peek : Goal::envelope;
}

}  // namespace

/// Takes the completion over from a receive that must end while its payload moves.
class BareReceiving::Stall final : public messaging::Transfer {
 public:
  explicit Stall(BareReceiving& receive)
      : Transfer{receive.engine_, receive.completion_, {}}, receive_{receive} {}

  using Transfer::complete;

 private:
  Connection* try_cancel(const error_code& reason, Rest rest) override {
    return receive_.withdraw(reason, rest);
  }

  [[nodiscard]] std::uint64_t bytes_moved(const Counters& counters) const override {
    return counters.bytes_received;
  }

  BareReceiving& receive_;
};

BareReceiving::BareReceiving(const BareReceive& request, detail::CompletionOf<Status>& completion,
                             bool is_awaited)
    : Incoming{group_of(*request.target).tagged(), goal_of(request), request.data, request.rank,
               request.tag},
      group_{group_of(*request.target)},
      engine_{request.target->engine},
      completion_{completion},
      claimed_{request.claimed},
      other_threads_may_send_{request.other_threads_may_send},
      is_awaited_{is_awaited} {}

BareReceiving* BareReceiving::start(const BareReceive& request,
                                    detail::CompletionOf<Status>& completion, bool is_awaited) {
  Group& group = group_of(*request.target);
  group.watch(request.rank);
  auto* receive = new BareReceiving{request, completion, is_awaited};
  group.add(*receive);
  receive->capacity = request.data.size();
  receive->on_device = is_on_device(request.data);
  group.tagged().post(*receive);
  // A message that had arrived is received whatever has happened since.
  if (!completion.done && !group.is_untroubled()) receive->check_hope();
  return receive;
}

[[gnu::flatten]] void BareReceiving::finish(const error_code& error) {
  if (error || extras_ != nullptr || claimed_ != nullptr) [[unlikely]]
    return finish_unusually(error);
  completion_.result = {static_cast<int>(found_source), static_cast<int>(found.id()), found.size()};
  engine_.complete(completion_);
  delete this;
}

[[gnu::noinline]] void BareReceiving::finish_unusually(const error_code& error) {
  const auto rank = static_cast<int>(found_source);
  if (claimed_ != nullptr && !error) {
    found = envelope->info;
    detail::Access::hold(*claimed_, *envelope);
  }
  if (!error || error == Error::buffer_too_small)
    completion_.result = {rank, static_cast<int>(found.id()), found.size()};
  const bool is_obstructed = extras_ != nullptr && extras_->obstacle;
  if (is_obstructed) {
    extras_->stall->complete(error ? extras_->obstacle : error);
  } else {
    conclude(engine_, completion_, error ? group_.explain(error, rank) : error);
  }
  delete this;
}

BareReceiving::Extras& BareReceiving::extras() {
  if (extras_ == nullptr) extras_.reset(new Extras);
  return *extras_;
}

[[gnu::noinline]] bool BareReceiving::make_room(std::uint64_t size) {
  const MutableView data = pieces.views().front();
  if (attempt([&] { extras().excess = {MemoryKind::host, size - data.size()}; })) return false;
  pieces = MutablePieces{data, extras_->excess};
  capacity = size;
  return true;
}

int BareReceiving::needed_rank() const {
  if (is_matched()) return kNoRank;
  const auto wanted = static_cast<int>(wanted_source);
  if (wanted != any_source) return wanted;
  Job& job = group_.job();
  return other_threads_may_send_ || job.mesh().is_in_touch(job.rank()) ? kNoRank : wanted;
}

[[gnu::noinline]] void BareReceiving::check_hope() {
  if (extras_ != nullptr && extras_->obstacle) return;
  const error_code obstacle = group_.obstacle(is_awaited_ ? needed_rank() : kNoRank);
  if (!obstacle) return;
  extras().stall = new Stall{*this};
  extras_->obstacle = obstacle;
  extras_->stall->cancel(obstacle);
}

void BareReceiving::note_awaited() {
  if (!std::exchange(is_awaited_, true) && !group_.is_untroubled()) check_hope();
}

void BareReceiving::cancel_if_unmatched() {
  if (!is_matched()) withdraw(aborted());
}

}  // namespace halyard::collective
