#include <halyard/memory/buffer.hpp>
#include <utility>

#include "communicator/tagged.hpp"
#include "messaging/adapters.hpp"

namespace halyard::communicator {
namespace {

Buffer twin_of(ConstView data) {
  return is_on_device(data) ? Buffer{MemoryKind::device, data.size(), Device::of(data)}
                            : Buffer{MemoryKind::host, data.size()};
}

/// Completes when both halves have, with the first error.
class PendingSendReceive final : public Pending, private DeferredTask {
 public:
  PendingSendReceive(const detail::SendReceiveDescriptor& both, Request& request, Buffer input_copy)
      : Pending{both.target->engine, request, both.options.timeout},
        input_{both.input},
        input_copy_{std::move(input_copy)} {}

  void start(const detail::SendReceiveDescriptor& both) {
    const ConstView input = input_copy_.empty() ? both.input : ConstView{input_copy_};
    const Options options{.queue = both.options.queue};
    start(send_, detail::TaggedSendDescriptor{both.target, input, both.destination, both.send_tag,
                                              options});
    if (!error_)
      start(receive_, detail::TaggedReceiveDescriptor{both.target, both.output, both.source,
                                                      both.receive_tag, options});
    release();
  }

 private:
  using Half = Part<Status>;

  template <class Descriptor>
  void start(Half& half, Descriptor descriptor) {
    ++unfinished_;
    descriptor.options.queue ? detail::submit_held_or_refuse(descriptor, begin_part(half))
                             : detail::submit_or_refuse(descriptor, begin_part(half));
  }

  void on_queue_turn() override {
    if (error_) return;
    if (const error_code error = attempt([&] {
          if (!input_copy_.empty()) copy(input_copy_, input_);
        }))
      return cancel(error);
    for_each_unfinished([](Pending& half) { half.on_queue_turn(); });
  }

  template <class Visitor>
  void for_each_unfinished(Visitor visit) {
    ++unfinished_;
    for (Half* half : {&receive_, &send_}) {
      if (half->whole != nullptr && !half->test()) visit(*half->pending);
    }
    release();
  }

  void on_part_done(const error_code& error) override {
    if (error && !error_) {
      error_ = error;
      scheduler().loop().defer(*this);  // The other half may wait in vain.
    }
    release();
  }

  void release() {
    if (--unfinished_ != 0) return;
    result<Status>() = receive_.result;
    complete(error_);
  }

  [[nodiscard]] Inquirer* inquirer() const override {
    const Half& half = receive_.has_begun() && !receive_.test() ? receive_ : send_;
    return half.test() || half.pending == nullptr ? nullptr : half.pending->inquirer();
  }

  void run_deferred() override { cancel(aborted()); }

  void cancel(const error_code& reason) override {
    for_each_unfinished([&](Pending& half) { half.cancel(reason); });
  }

  ConstView input_;
  Buffer input_copy_;
  Half send_;
  Half receive_;
  int unfinished_ = 1;  // The 1 stands for `start`, so that no half completes it early.
  error_code error_;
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
  (new communicator::PendingSendReceive{descriptor, request, std::move(twin)})->start(descriptor);
}

void submit_held(SendReceiveDescriptor& descriptor, Request& request) {
  submit(descriptor, request);
}

std::string describe(const SendReceiveDescriptor& descriptor) {
  return concat("sendrecv to rank ", descriptor.destination, " and of ",
                communicator::describe_source(descriptor.source, descriptor.receive_tag));
}

HALYARD_INSTANTIATE(SendReceiveDescriptor);

}  // namespace halyard::detail
