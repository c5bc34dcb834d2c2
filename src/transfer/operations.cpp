// The initiator's operations on a remote region: open, transfer and atomic.

#include <utility>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/text.hpp"
#include "messaging/adapters.hpp"
#include "transfer/remote.hpp"
#include "transfer/transfer_operation.hpp"

namespace halyard::transfer {
namespace {

// Bytes copied through a mapping in one turn of the loop, and between a blocking call's checks of
// its timeout.
constexpr std::size_t kBytesPerTurn = std::size_t{512} << 10U;
constexpr std::size_t kBytesPerClockCheck = std::size_t{32} << 20U;

void check_start(const Remote& remote, const detail::TransferDescriptor& descriptor) {
  if (descriptor.writes) remote.require_writable();
  if (descriptor.options.notify)
    require_usable(descriptor.options.notify->data, "the notification");
}

Atomic checked_atomic(const Remote& remote, const detail::AtomicDescriptor& descriptor) {
  remote.require_writable();
  const Atomic atomic{descriptor.offset, descriptor.operand, descriptor.expected};
  // A mapping starts on a page, so its alignment can be checked here. Only the owner knows the
  // address of any other region, so that gets one that passes.
  const Error error = atomic.check(remote.region.size, remote.region.kind,
                                   remote.mapping ? 0 : 0 - descriptor.offset);
  if (error != kNoError) throw system_error{error};
  return atomic;
}

// Copies all blocks on the calling thread, and removes them from the descriptor.
void copy_through_mapping(detail::TransferDescriptor& descriptor) {
  const Remote& remote = Remote::of(*descriptor.target);
  const Timeout timeout = descriptor.options.timeout;
  const auto start = timeout.limited() ? Clock::now() : Clock::time_point{};
  check_start(remote, descriptor);
  Batch batch{std::exchange(descriptor.blocks, {})};
  while (!batch.check_some(remote.region.size)) {
  }
  for (;;) {
    remote.copy_some(batch, descriptor.writes, kBytesPerClockCheck);
    if (timeout.limited()) descriptor.options.timeout = timeout.duration() - (Clock::now() - start);
    descriptor.is_copied = batch.is_spent();
    if (descriptor.is_copied) return;
    if (descriptor.options.timeout.duration().count() == 0) throw system_error{timed_out()};
  }
}

std::uint64_t apply_through_mapping(const detail::AtomicDescriptor& descriptor) {
  const Remote& remote = Remote::of(*descriptor.target);
  return remote.mapping->apply(checked_atomic(remote, descriptor));
}

class PendingOpen final : public TransferOperation {
 public:
  PendingOpen(const detail::OpenDescriptor& descriptor, Request& request)
      : TransferOperation{*descriptor.target, messaging::connection_of(*descriptor.target), request,
                          descriptor.options.timeout},
        descriptor_{descriptor} {}

 private:
  [[nodiscard]] messaging::Connection& connection() const {
    return messaging::connection_of(*descriptor_.target);
  }

  void start() override {
    no_rdma_ = obstacle_to_rdma(connection());
    Access open{.what = Access::What::open,
                .wants_key = no_rdma_.empty() && descriptor_.options.path.value_or(
                                                     TransferPath::rdma) == TransferPath::rdma};
    if (const auto* name = std::get_if<std::string>(&descriptor_.region)) {
      if (name->size() > kLongestName) throw system_error{Error::no_such_region};
      open.what = Access::What::open_by_name;
      open.name = *name;
    } else {
      open.region = id_in(std::get<RegionHandle>(descriptor_.region));
    }
    // It must exist before the answer, which news of a revocation may follow at once.
    if (Peer* const peer = open.wants_key ? Peer::of(connection()) : nullptr)
      peer->initiator().forget_failure();
    start_call(open);
  }

  void on_answer(const Answer& answer) override {
    if (!answer.region) throw system_error{Error::protocol_violation};
    region_ = answer.region;
    if (!no_rdma_.empty()) return;
    Peer* const peer = Peer::of(connection());
    if (!answer.issued || peer == nullptr) {
      no_rdma_ = "the owner gave no key: " + answer.no_key;
      return;
    }
    key_ = answer.issued->key;
    peer->initiator().connect(*answer.issued, waiter_);
  }

  bool advance() override {
    if (!region_ || waiter_.is_waiting()) return false;
    const Description region = *region_;
    if (Peer* const peer = no_rdma_.empty() ? Peer::of(connection()) : nullptr)
      no_rdma_ = peer->initiator().failure();
    result<RemoteRegion>() =
        detail::HandleAccess::handle_from<RemoteRegion>(std::make_shared<Remote>(
            connection(), region, std::move(key_), no_rdma_, descriptor_.options.path));
    return true;
  }

  detail::OpenDescriptor descriptor_;
  std::optional<Description> region_;
  RdmaKey key_;
  std::string no_rdma_;
  RdmaInitiator::Waiter waiter_{*this};
};

/// An operation on an open region. Later flushes wait for it if it writes.
class RegionOperation : public TransferOperation {
 protected:
  RegionOperation(Remote& remote, Request& request, Timeout timeout, bool writes)
      : TransferOperation{remote, remote.connection, request, timeout}, order_{remote.write_order} {
    if (writes) order_.add(place_);
  }

 private:
  // An asynchronous write may fail before the program has come to the flush that should cover it.
  void on_end(const error_code& error) final {
    if (place_.is_linked())
      order_.remove(place_, error, request().waiter != Request::Waiter::thread);
  }

  WriteOrder& order_;
  WriteOrder::Entry place_;
};

class PendingAtomic final : public RegionOperation {
 public:
  PendingAtomic(const detail::AtomicDescriptor& descriptor, Request& request)
      : RegionOperation{Remote::of(*descriptor.target), request, descriptor.options.timeout, true},
        descriptor_{descriptor} {}

 private:
  void start() override {
    if (scheduler().is_shut_down()) throw system_error{Error::worker_closed};
    const Remote& remote = Remote::of(*descriptor_.target);
    if (remote.mapping) {
      result<std::uint64_t>() = apply_through_mapping(descriptor_);
    } else {
      start_call({.what = descriptor_.expected ? Access::What::compare_swap : Access::What::add,
                  .region = remote.region.id,
                  .atomic = checked_atomic(remote, descriptor_)});
    }
  }

  void on_answer(const Answer& answer) override { result<std::uint64_t>() = answer.value; }

  detail::AtomicDescriptor descriptor_;
};

class PendingTransfer final : public RegionOperation {
 public:
  PendingTransfer(detail::TransferDescriptor& descriptor, Request& request)
      : RegionOperation{Remote::of(*descriptor.target), request, descriptor.options.timeout,
                        descriptor.writes},
        remote_{Remote::of(*descriptor.target)},
        batch_{std::exchange(descriptor.blocks, {})},
        descriptor_{descriptor} {}

 private:
  void start() override {
    check_start(remote_, descriptor_);
    if (scheduler().is_shut_down()) throw system_error{Error::worker_closed};
  }

  bool advance() override {
    if (scheduler().is_shut_down()) throw system_error{aborted()};
    if (!batch_.check_some(remote_.region.size)) return advance_later();
    if (remote_.is_mapped()) {
      if (is_access_due()) remote_.copy_some(batch_, descriptor_.writes, kBytesPerTurn);
      if (!batch_.is_spent()) {
        scheduler().loop().note_bytes(kBytesPerTurn);
        return advance_later();
      }
    } else if (!advance_by_rdma()) {
      while (calls() < kAccessesAtOnce && is_access_due()) start_next_call();
    }
    if (auto& transfer = by_rdma(); transfer && !transfer->collect()) return false;
    if (!batch_.is_spent() || calls() != 0) return false;
    if (const auto notice = std::exchange(descriptor_.options.notify, std::nullopt))
      start_message(notice->id, notice->data);
    return true;
  }

  [[nodiscard]] bool ends_on_abort() const override { return !remote_.is_mapped(); }

  // False if messages must carry the rest.
  bool advance_by_rdma() {
    std::optional<RdmaTransfer>& transfer = by_rdma();
    if (remote_.path == TransferPath::rdma && !has_accessed_ && !batch_.is_spent()) {
      transfer.emplace(remote_, batch_, descriptor_.writes, *this);
      has_accessed_ = true;
    }
    if (transfer) transfer->advance();
    return transfer && !transfer->has_given_up();
  }

  // Even an empty transfer makes one access, and so reports whether the region still exists.
  bool is_access_due() { return !std::exchange(has_accessed_, true) || !batch_.is_spent(); }

  bool advance_later() {
    scheduler().loop().defer(*this);
    return false;
  }

  void start_next_call() {
    Access access{.what = descriptor_.writes ? Access::What::write : Access::What::read,
                  .copies_only = remote_.copies_only,
                  .region = remote_.region.id};
    std::vector<MutableView> pieces;
    const std::optional<GrantTerms>& grant = remote_.region.grant;
    for (const WriteBlock& block :
         batch_.take_for_one_access(grant ? grant->most_per_access : SIZE_MAX)) {
      pieces.push_back(target_of(block));
      std::vector<Extent>& extents = access.extents;
      if (extents.empty() || extents.back().offset + extents.back().size != block.offset)
        extents.push_back({block.offset, 0});
      extents.back().size += block.data.size();
    }
    if (descriptor_.writes) return start_call(access, pieces);
    start_call(access, {}, pieces);
  }

  Remote& remote_;
  Batch batch_;
  detail::TransferDescriptor descriptor_;
  bool has_accessed_ = descriptor_.is_copied;
};

}  // namespace
}  // namespace halyard::transfer

namespace halyard::detail {

using transfer::Remote;

void submit(OpenDescriptor& descriptor, Request& request) {
  (new transfer::PendingOpen{descriptor, request})->run_deferred();
}

void submit(TransferDescriptor& descriptor, Request& request) {
  (new transfer::PendingTransfer{descriptor, request})->run_deferred();
}

void submit(AtomicDescriptor& descriptor, Request& request) {
  (new transfer::PendingAtomic{descriptor, request})->run_deferred();
}

void outline(const TransferDescriptor& descriptor, trace::Event& event) {
  event.name = descriptor.writes ? "write" : "read";
  for (const WriteBlock& block : descriptor.blocks) event.bytes += block.data.size();
}

void submit_held(TransferDescriptor& descriptor, Request& request) {
  new transfer::PendingTransfer{descriptor, request};
}

void submit_held(AtomicDescriptor& descriptor, Request& request) {
  new transfer::PendingAtomic{descriptor, request};
}

void on_refused(const TransferDescriptor& descriptor, const error_code& error) {
  if (descriptor.writes) Remote::of(*descriptor.target).write_order.add_failure(error);
}

void on_refused(const AtomicDescriptor& descriptor, const error_code& error) {
  Remote::of(*descriptor.target).write_order.add_failure(error);
}

bool submit_unlocked(TransferDescriptor& descriptor, Request& request) {
  if (!Remote::of(*descriptor.target).is_mapped()) return false;
  request.error = attempt([&] { transfer::copy_through_mapping(descriptor); });
  return request.error || !descriptor.options.notify;
}

bool submit_unlocked(AtomicDescriptor& descriptor, Request& request) {
  if (!Remote::of(*descriptor.target).mapping) return false;
  std::uint64_t& result = static_cast<RequestOf<std::uint64_t>&>(request).result;
  request.error = attempt([&] { result = transfer::apply_through_mapping(descriptor); });
  return true;
}

std::string describe(const OpenDescriptor& descriptor) {
  const auto* name = std::get_if<std::string>(&descriptor.region);
  return concat("open of ",
                name == nullptr ? "a region" : "the region '" + name->substr(0, 80) + "'", " at ",
                messaging::connection_of(*descriptor.target).peer_address());
}

std::string describe(const TransferDescriptor& descriptor) {
  return concat(descriptor.writes ? "write to" : "read from", " a region at ",
                Remote::of(*descriptor.target).connection.peer_address());
}

std::string describe(const AtomicDescriptor& descriptor) {
  return concat(descriptor.expected ? "compare_swap" : "fetch_add", " at offset ",
                descriptor.offset, " of a region at ",
                Remote::of(*descriptor.target).connection.peer_address());
}

HALYARD_INSTANTIATE(OpenDescriptor);
HALYARD_INSTANTIATE(TransferDescriptor);
HALYARD_INSTANTIATE(AtomicDescriptor);

}  // namespace halyard::detail
