// An initiator's operations.

#include <utility>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/text.hpp"
#include "transfer/errand.hpp"
#include "transfer/remote.hpp"

namespace halyard::transfer {
namespace {

using messaging::Clock;

// A batch goes as errands of a bounded size, of which a few are under way at once.
constexpr std::size_t kErrandsAtOnce = 4;
constexpr std::size_t kPiecesPerErrand = kMostExtents;
constexpr std::size_t kBytesPerErrand = std::size_t{64} << 20U;

// Through a mapping: between turns of the loop, and between a blocking call's looks at its clock.
constexpr std::size_t kBytesPerTurn = std::size_t{512} << 10U;
constexpr std::size_t kBytesPerLook = std::size_t{32} << 20U;

void check_start(const Remote& remote, const detail::TransferRequest& request) {
  if (request.writes) remote.require_writable();
  if (request.options.notify) require_usable(request.options.notify->data, "the notification");
}

Atomic checked_atomic(const Remote& remote, const detail::AtomicRequest& request) {
  remote.require_writable();
  const Atomic atomic{request.offset, request.operand, request.expected};
  // A mapping starts on a page. Only the owner knows where any other region does.
  const Error error =
      atomic.check(remote.region.size, remote.region.kind, remote.mapping ? 0 : 0 - request.offset);
  if (error != kNoError) throw system_error{error};
  return atomic;
}

class PendingOpen final : public PendingErrands {
 public:
  PendingOpen(const detail::OpenRequest& request, detail::Completion& completion)
      : PendingErrands{*request.target, messaging::connection_of(*request.target), completion,
                       request.options.timeout},
        request_{request} {}

 private:
  bool go_on() override {
    if (std::exchange(has_asked_, true)) return true;
    if (const auto* name = std::get_if<std::string>(&request_.region)) {
      if (name->size() > kLongestName) throw system_error{Error::no_such_region};
      start_errand({.what = Access::What::open_by_name, .name = *name});
    } else {
      start_errand(
          {.what = Access::What::open, .region = id_in(std::get<RegionHandle>(request_.region))});
    }
    return true;
  }

  void on_answer(const Answer& answer) override {
    if (!answer.region) throw system_error{Error::protocol_violation};
    result<RemoteRegion>() = detail::Access::handle_from<RemoteRegion>(std::make_shared<Remote>(
        messaging::connection_of(*request_.target), *answer.region, request_.options.path));
  }

  detail::OpenRequest request_;
  bool has_asked_ = false;
};

class PendingAtomic final : public PendingErrands {
 public:
  PendingAtomic(const detail::AtomicRequest& request, detail::Completion& completion)
      : PendingErrands{*request.target, Remote::of(*request.target).connection, completion,
                       request.options.timeout},
        request_{request} {}

 private:
  bool go_on() override {
    if (std::exchange(has_asked_, true)) return true;
    if (engine().is_shut_down()) throw system_error{Error::worker_closed};
    const Remote& remote = Remote::of(*request_.target);
    if (remote.mapping) {
      result<std::uint64_t>() = apply_through_mapping(request_);
    } else {
      start_errand({.what = request_.expected ? Access::What::compare_swap : Access::What::add,
                    .region = remote.region.id,
                    .atomic = checked_atomic(remote, request_)});
    }
    return true;
  }

  void on_answer(const Answer& answer) override { result<std::uint64_t>() = answer.value; }

  detail::AtomicRequest request_;
  bool has_asked_ = false;
};

class PendingTransfer final : public PendingErrands {
 public:
  PendingTransfer(detail::TransferRequest& request, detail::Completion& completion)
      : PendingErrands{*request.target, Remote::of(*request.target).connection, completion,
                       request.options.timeout},
        remote_{Remote::of(*request.target)},
        batch_{std::exchange(request.blocks, {})},
        request_{request} {}

 private:
  bool go_on() override {
    const bool is_first = !std::exchange(has_started_, true);
    if (is_first) check_start(remote_, request_);
    if (engine().is_shut_down()) throw system_error{is_first ? Error::worker_closed : aborted()};
    if (!batch_.check_some(remote_.region.size)) return go_on_later();
    if (remote_.mapping) {
      if ((is_first && !request_.is_copied) || !batch_.is_spent())
        remote_.copy_some(batch_, request_.writes, kBytesPerTurn);
      if (!batch_.is_spent()) {
        engine().loop().note_bytes(kBytesPerTurn);
        return go_on_later();
      }
    } else {
      // Even an empty transfer asks, and so tells whether the region is still there.
      while (errands() < kErrandsAtOnce && (!std::exchange(has_asked_, true) || !batch_.is_spent()))
        start_next_errand();
    }
    if (!batch_.is_spent() || errands() != 0) return false;
    if (const auto notice = std::exchange(request_.options.notify, std::nullopt))
      start_message(notice->id, notice->data);
    return true;
  }

  bool go_on_later() {
    engine().loop().request(*this);
    return false;
  }

  void start_next_errand() {
    Access access{.what = request_.writes ? Access::What::write : Access::What::read,
                  .copies_only = remote_.copies_only,
                  .region = remote_.region.id};
    std::vector<MutableView> pieces;
    for (std::size_t room = kBytesPerErrand;
         room != 0 && pieces.size() < kPiecesPerErrand && !batch_.is_spent();) {
      const WriteBlock block = batch_.take(room);
      room -= pieces.emplace_back(target_of(block)).size();
      std::vector<Extent>& extents = access.extents;
      if (extents.empty() || extents.back().offset + extents.back().size != block.offset)
        extents.push_back({block.offset, 0});
      extents.back().size += block.data.size();
    }
    if (request_.writes) return start_errand(access, pieces);
    start_errand(access, {}, pieces);
  }

  const Remote& remote_;
  Batch batch_;
  detail::TransferRequest request_;
  bool has_started_ = false;
  bool has_asked_ = false;
};

}  // namespace

void begin(detail::OpenRequest& request, detail::CompletionOf<RemoteRegion>& completion) {
  (new PendingOpen{request, completion})->serve();
}

void begin(detail::TransferRequest& request, detail::Completion& completion) {
  (new PendingTransfer{request, completion})->serve();
}

void begin(detail::AtomicRequest& request, detail::CompletionOf<std::uint64_t>& completion) {
  (new PendingAtomic{request, completion})->serve();
}

void copy_through_mapping(detail::TransferRequest& request) {
  const Remote& remote = Remote::of(*request.target);
  const Timeout timeout = request.options.timeout;
  const auto start = timeout.limited() ? Clock::now() : Clock::time_point{};
  check_start(remote, request);
  Batch batch{std::exchange(request.blocks, {})};
  while (!batch.check_some(remote.region.size)) {
  }
  for (;;) {
    remote.copy_some(batch, request.writes, kBytesPerLook);
    if (timeout.limited()) request.options.timeout = timeout.duration() - (Clock::now() - start);
    request.is_copied = batch.is_spent();
    if (request.is_copied) return;
    if (request.options.timeout.duration().count() == 0) throw system_error{timed_out()};
  }
}

std::uint64_t apply_through_mapping(const detail::AtomicRequest& request) {
  const Remote& remote = Remote::of(*request.target);
  return remote.mapping->apply(checked_atomic(remote, request));
}

}  // namespace halyard::transfer
