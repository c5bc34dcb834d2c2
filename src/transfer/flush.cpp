// A remote region's flush.

#include <utility>

#include "core/text.hpp"
#include "memory/measure.hpp"
#include "messaging/adapters.hpp"
#include "transfer/remote.hpp"
#include "transfer/transfer_operation.hpp"

namespace halyard::transfer {
namespace {

// A write completes only when it has landed, so a flush has nothing to ask the owner.
class PendingFlush final : public TransferOperation {
 public:
  PendingFlush(const detail::RegionFlushDescriptor& descriptor, Request& request)
      : TransferOperation{*descriptor.target, Remote::of(*descriptor.target).connection, request,
                          descriptor.options.timeout},
        order_{Remote::of(*descriptor.target).write_order},
        notice_{descriptor.options.notify},
        is_held_{descriptor.options.queue} {
    order_.add_flush(place_, wake_up_);
  }

 private:
  /// A flush that waits for its queue must not start because the writes have ended.
  struct WakeUp final : DeferredTask {
    explicit WakeUp(PendingFlush& its_flush) : flush{its_flush} {}
    void run_deferred() override {
      if (!flush.is_held_) flush.run_deferred();
    }

    PendingFlush& flush;
  };

  void start() override {
    is_held_ = false;
    if (notice_) require_usable(notice_->data, "the notification");
    if (scheduler().is_shut_down()) throw system_error{Error::worker_closed};
  }

  bool advance() override {
    if (!order_.is_first(place_)) return false;
    if (place_.failure) throw system_error{std::exchange(place_.failure, {}), "an earlier write"};
    if (const auto notice = std::exchange(notice_, std::nullopt))
      start_message(notice->id, notice->data);
    return true;
  }

  void on_end(const error_code& /*error*/) override { order_.remove_flush(place_); }

  WriteOrder& order_;
  WriteOrder::Flush place_;
  std::optional<TransferNotification> notice_;
  bool is_held_;
  WakeUp wake_up_{*this};
};

}  // namespace
}  // namespace halyard::transfer

namespace halyard::detail {

void submit(RegionFlushDescriptor& descriptor, Request& request) {
  (new transfer::PendingFlush{descriptor, request})->run_deferred();
}

void submit_held(RegionFlushDescriptor& descriptor, Request& request) {
  new transfer::PendingFlush{descriptor, request};
}

std::string describe(const RegionFlushDescriptor& descriptor) {
  return concat("flush of a region at ",
                transfer::Remote::of(*descriptor.target).connection.peer_address());
}

HALYARD_INSTANTIATE(RegionFlushDescriptor);

}  // namespace halyard::detail
