// Partitioned messages travel as tagged ones, through a mailbox of their own. Each open send has a
// lane, which is a negative tag, and first sends that to its receiver under the program's tag. Each
// range of ready partitions is then two messages in the lane: a `RangeHead`, and its bytes, if any.

#include "communicator/partitioned.hpp"

#include <climits>
#include <mutex>
#include <unordered_set>

#include "communicator/tagged.hpp"
#include "core/explained.hpp"
#include "messaging/engine.hpp"
#include "progress/continuation.hpp"

namespace halyard::communicator {
namespace {

struct RangeHead {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::uint64_t ends_round = 0;
};

/// A lane that no other open send of the process has.
class OwnLane {
 public:
  OwnLane() {
    Lanes& all = lanes();
    const std::scoped_lock lock{all.mutex};
    do {
      all.last = all.last == INT_MIN ? any_tag - 1 : all.last - 1;
    } while (!all.taken.insert(all.last).second);
    tag = all.last;
  }
  OwnLane(const OwnLane&) = delete;
  OwnLane& operator=(const OwnLane&) = delete;
  ~OwnLane() {
    const std::scoped_lock lock{lanes().mutex};
    lanes().taken.erase(tag);
  }

  int tag = 0;

 private:
  struct Lanes {
    std::mutex mutex;
    std::unordered_set<int> taken;
    int last = any_tag;
  };

  static Lanes& lanes() {
    static Lanes& only = *new Lanes;
    return only;
  }
};

/// What both ends have. Their unfinished messages keep them alive.
class PartitionedEnd : public std::enable_shared_from_this<PartitionedEnd> {
 protected:
  explicit PartitionedEnd(const Partitions& partitions)
      : own{partitions},
        partition_size{own.count == 0 ? 0 : own.data.size() / own.count},
        scheduler{own.target->engine} {
    require_rank(own.rank, communicator_of(*own.target).group().size(), "the peer");
    require_tag(own.tag);
    require_valid(own.data);
  }

  /// `then` gets the message's request if nothing has failed.
  template <class Result, class Descriptor, class Then>
  void start_message(const Descriptor& message, Then then) {
    Request& request = continue_with<Result>(
        scheduler,
        [self = shared_from_this(), then = std::move(then)](const RequestOf<Result>& done) {
          if (!self->error) self->error = done.error;
          if (!self->error) self->error = attempt([&] { then(done); });
          --self->unfinished_;
          self->end_round_if_over();
        });
    ++unfinished_;
    if (const error_code refusal = attempt([&] { submit_partitioned(message, request); }))
      scheduler.complete(request, refusal);
  }

  void begin_round(Request& request) {
    request.waiter = Request::Waiter::poller;
    round = &request;
    has_last_range = false;
  }

  void end_round_if_over() {
    if (round != nullptr && unfinished_ == 0 && (has_last_range || error))
      scheduler.complete(*std::exchange(round, nullptr), error);
  }

  Partitions own;
  std::size_t partition_size;
  Scheduler& scheduler;
  Request* round = nullptr;
  bool has_last_range = false;
  error_code error;

 private:
  std::size_t unfinished_ = 0;
};

class SendingEnd final : public PartitionedSend, public PartitionedEnd {
 public:
  explicit SendingEnd(const Partitions& partitions) : PartitionedEnd{partitions} {}

  void tell_lane() { send_message(view_of(lane_.tag), own.tag); }

  void start(Request& request) override {
    const Scheduler::Guard guard{scheduler};
    is_sent_.assign(own.count, false);
    unsent_ = own.count;
    begin_round(request);
    if (own.count == 0) send_range(0, 0);
    end_round_if_over();
  }

  void send(std::size_t first, std::size_t count) override {
    const Scheduler::Guard guard{scheduler};
    for (std::size_t i = first; i < first + count; ++i) {
      if (is_sent_[i]) collective::refuse("partition ", i, " is ready already");
    }
    for (std::size_t i = first; i < first + count; ++i) is_sent_[i] = true;
    unsent_ -= count;
    if (count != 0) send_range(first * partition_size, count * partition_size);
    // Earlier ranges that the receiver has pulled by now move only if this side polls.
    scheduler.poll_once();
  }

 private:
  void send_range(std::size_t offset, std::size_t size) {
    has_last_range = unsent_ == 0;
    if (error || (size == 0 && !has_last_range)) return;
    auto head = std::make_unique<RangeHead>(RangeHead{offset, size, has_last_range ? 1U : 0U});
    const ConstView bytes = view_of(*head);
    send_message(bytes, lane_.tag, std::move(head));
    if (size != 0) send_message(own.data.subview(offset, size), lane_.tag);
  }

  void send_message(ConstView data, int tag, std::unique_ptr<RangeHead> kept = {}) {
    start_message<void>(detail::TaggedSendDescriptor{own.target, data, own.rank, tag},
                        [kept = std::move(kept)](const Request& /*sent*/) {});
  }

  OwnLane lane_;
  std::vector<bool> is_sent_;
  std::size_t unsent_ = 0;
};

class ReceivingEnd final : public PartitionedReceive, public PartitionedEnd {
 public:
  explicit ReceivingEnd(const Partitions& partitions) : PartitionedEnd{partitions} {}

  // The receive stays posted if this end is dropped, so that later ones pair with the right sends.
  void await_lane() {
    receive(view_of(lane_), own.tag, sizeof lane_, [this] {
      require_from_peer(lane_ < any_tag);
      has_lane_ = true;
      if (round != nullptr) await_range();
    });
  }

  void start(RequestOf<std::uint64_t>& request) override {
    const Scheduler::Guard guard{scheduler};
    arrived_.assign(own.count, 0);
    request.result = 0;
    begin_round(request);
    if (has_lane_ && !error) await_range();
    end_round_if_over();
  }

  bool has_arrived(std::size_t partition) override {
    const Scheduler::Guard guard{scheduler};
    const auto is_there = [&] {
      return round == nullptr || (partition_size != 0 && arrived_[partition] >= partition_size);
    };
    if (!is_there()) scheduler.poll_once();
    return is_there();
  }

 private:
  void require_from_peer(bool holds) const {
    if (!holds) {
      throw system_error{Error::protocol_violation,
                         concat("rank ", own.rank, " has sent an impossible partitioned message")};
    }
  }

  template <class Then>
  void receive(MutableView data, int tag, std::uint64_t size, Then then) {
    start_message<Status>(
        detail::TaggedReceiveDescriptor{
            .target = own.target, .data = data, .rank = own.rank, .tag = tag, .truncates = true},
        [this, size, then](const RequestOf<Status>& received) {
          require_from_peer(received.result.size == size);
          then();
        });
  }

  void await_range() {
    receive(view_of(head_), lane_, sizeof head_, [this] { on_range(head_); });
  }

  // `subview` keeps whatever the peer says within the buffer.
  void on_range(RangeHead head) {
    const MutableView place = own.data.subview(head.offset, head.size);
    if (head.size != 0) {
      receive(place, lane_, head.size, [this, head, place] {
        static_cast<RequestOf<std::uint64_t>*>(round)->result += head.size;
        count_arrived(head.offset, place.size());
      });
    }
    has_last_range = head.ends_round != 0;
    if (!has_last_range) await_range();
  }

  void count_arrived(std::size_t offset, std::size_t size) {
    while (size != 0) {
      const std::size_t part = std::min(size, partition_size - (offset % partition_size));
      arrived_[offset / partition_size] += part;
      offset += part;
      size -= part;
    }
  }

  int lane_ = 0;
  bool has_lane_ = false;
  RangeHead head_;
  /// The bytes of each partition.
  std::vector<std::size_t> arrived_;
};

}  // namespace

std::shared_ptr<PartitionedSend> PartitionedSend::open(const Partitions& partitions) {
  const Scheduler::Guard guard{partitions.target->engine};
  auto end = std::make_shared<SendingEnd>(partitions);
  end->tell_lane();
  return end;
}

std::shared_ptr<PartitionedReceive> PartitionedReceive::open(const Partitions& partitions) {
  const Scheduler::Guard guard{partitions.target->engine};
  auto end = std::make_shared<ReceivingEnd>(partitions);
  end->await_lane();
  return end;
}

}  // namespace halyard::communicator
