#include <halyard/memory/buffer.hpp>
#include <utility>

#include "communicator/exchange.hpp"
#include "communicator/tagged.hpp"
#include "messaging/adapters.hpp"

namespace halyard::communicator {
namespace {

Buffer twin_of(ConstView data) {
  return is_on_device(data) ? Buffer{MemoryKind::device, data.size(), Device::of(data)}
                            : Buffer{MemoryKind::host, data.size()};
}

/// A send and a receive. It completes when both have, with the first error.
class TwoHalves : public Pending, private DeferredTask {
 public:
  void start(const detail::TaggedSendDescriptor& send,
             const detail::TaggedReceiveDescriptor& receive) {
    start(sent, send);
    if (!in_list<DeferredTask>(*this)) start(received, receive);
    release();
  }

 protected:
  using Half = Part<Status>;

  TwoHalves(Scheduler& scheduler, Request& request, Timeout timeout)
      : Pending{scheduler, request, timeout} {}

  /// Soon calls `give_up`, as the other half may wait in vain.
  void give_up_soon() { scheduler().loop().defer(*this); }
  virtual void give_up() = 0;

  /// Keeps the halves from completing the whole during `action`.
  template <class Action>
  void hold_during(Action action) {
    ++unfinished_;
    action();
    release();
  }

  static bool is_running(const Half& half) {
    return half.has_begun() && !half.test() && half.pending != nullptr;
  }

  template <class Visitor>
  void for_each_unfinished(Visitor visit) {
    hold_during([&] {
      for (Half* half : {&received, &sent}) {
        if (is_running(*half)) visit(*half->pending);
      }
    });
  }

  void release() {
    if (--unfinished_ != 0) return;
    result<Status>() = received.result;
    complete(first_error);
  }

  void cancel(const error_code& reason) override {
    for_each_unfinished([&](Pending& half) { half.cancel(reason); });
  }

  Half sent;
  Half received;
  error_code first_error;

 private:
  template <class Descriptor>
  void start(Half& half, Descriptor descriptor) {
    ++unfinished_;
    descriptor.options.queue ? detail::submit_held_or_refuse(descriptor, begin_part(half))
                             : detail::submit_or_refuse(descriptor, begin_part(half));
  }

  [[nodiscard]] Inquirer* inquirer() const override {
    const Half& half = received.has_begun() && !received.test() ? received : sent;
    return is_running(half) ? half.pending->inquirer() : nullptr;
  }

  void run_deferred() override { give_up(); }

  int unfinished_ = 1;  // The 1 stands for `start`, so that no half completes it early.
};

/// The failure of either half cancels the other.
class PendingSendReceive final : public TwoHalves {
 public:
  PendingSendReceive(const detail::SendReceiveDescriptor& both, Request& request, Buffer input_copy)
      : TwoHalves{both.target->engine, request, both.options.timeout},
        input_{both.input},
        input_copy_{std::move(input_copy)} {}

  void start_both(const detail::SendReceiveDescriptor& both) {
    const ConstView input = input_copy_.empty() ? both.input : ConstView{input_copy_};
    const Options options{.queue = both.options.queue};
    start({both.target, input, both.destination, both.send_tag, options},
          {both.target, both.output, both.source, both.receive_tag, options});
  }

 private:
  void on_queue_turn() override {
    if (first_error) return;
    if (const error_code error = attempt([&] {
          if (!input_copy_.empty()) copy(input_copy_, input_);
        }))
      return cancel(error);
    for_each_unfinished([](Pending& half) { half.on_queue_turn(); });
  }

  void on_part_done(const error_code& error) override {
    if (error && !first_error) {
      first_error = error;
      give_up_soon();
    }
    release();
  }

  void give_up() override { cancel(aborted()); }

  ConstView input_;
  Buffer input_copy_;
};

class PendingExchange final : public TwoHalves {
 public:
  PendingExchange(const detail::ExchangeDescriptor& both, Request& request)
      : TwoHalves{both.target->engine, request, {}}, may_be_dropped_{both.may_be_dropped} {}

 private:
  void on_part_done(const error_code& /*error*/) override {
    if (may_be_dropped_ && sent.error == Error::peer_closed) sent.error = {};
    if (!first_error) first_error = sent.error ? sent.error : received.error;
    // After a death the receive goes on, because its sender may be a survivor that waits for it.
    if (sent.error && sent.error != Error::peer_lost) give_up_soon();
    release();
  }

  void give_up() override {
    hold_during([&] { withdraw(received); });
  }

  // Only one outcome can be reported, so the send stays unless the receive is withdrawn.
  std::function<bool()> cancel_if_unmatched() override {
    std::function<bool()> is_settled;
    hold_during([&] {
      withdraw(received);
      if (received.error == aborted()) is_settled = withdraw(sent);
    });
    return is_settled;
  }

  static std::function<bool()> withdraw(const Half& half) {
    return is_running(half) ? half.pending->cancel_if_unmatched() : nullptr;
  }

  bool may_be_dropped_;
};

}  // namespace
}  // namespace halyard::communicator

namespace halyard::detail {

void submit(SendReceiveDescriptor& descriptor, Request& request) {
  const job::Group& group = communicator::communicator_of(*descriptor.target).group();
  communicator::check_destination(group, descriptor.destination, descriptor.send_tag);
  communicator::require_valid(descriptor.input);
  communicator::check_receive(group, descriptor.output, descriptor.source, descriptor.receive_tag);
  const bool has_both_halves =
      descriptor.destination != null_rank && descriptor.source != null_rank;
  Buffer twin = has_both_halves && overlap(descriptor.input, descriptor.output)
                    ? communicator::twin_of(descriptor.input)
                    : Buffer{};
  if (!twin.empty() && !descriptor.options.queue) copy(twin, descriptor.input);
  (new communicator::PendingSendReceive{descriptor, request, std::move(twin)})
      ->start_both(descriptor);
}

void submit_held(SendReceiveDescriptor& descriptor, Request& request) {
  submit(descriptor, request);
}

std::string describe(const SendReceiveDescriptor& descriptor) {
  return concat("sendrecv to rank ", descriptor.destination, " and of ",
                communicator::describe_source(descriptor.source, descriptor.receive_tag));
}

void submit(ExchangeDescriptor& descriptor, Request& request) {
  (new communicator::PendingExchange{descriptor, request})
      ->start(descriptor.send, descriptor.receive);
}

HALYARD_INSTANTIATE(SendReceiveDescriptor);
template void start_polled(ExchangeDescriptor&, Request&);

}  // namespace halyard::detail
