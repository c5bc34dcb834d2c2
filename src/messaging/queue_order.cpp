#include "messaging/queue_order.hpp"

#include <algorithm>
#include <atomic>
#include <climits>
#include <map>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/thread.hpp"
#include "device/stream.hpp"
#include "progress/pending.hpp"

namespace halyard::messaging {
namespace {

error_code broken_hold() {
  return explained(Error::would_deadlock,
                   "a handler kept the worker from a queue that waited for it");
}

}  // namespace

/// A worker's operations in queue order. While there are any, a thread of its own polls the worker
/// too, because the program may be waiting for a queue and not for Halyard.
// NOLINTNEXTLINE(misc-use-internal-linkage): the engine names it
class QueueTurns final : public Resource, private Polled {
 public:
  explicit QueueTurns(Engine& engine) : engine_{engine} {}
  QueueTurns(const QueueTurns&) = delete;
  QueueTurns& operator=(const QueueTurns&) = delete;
  ~QueueTurns() override {
    tell_thread(Order::stop);
    engine_.queue_turns() = nullptr;
  }

  static QueueTurns& of(Engine& engine) {
    if (engine.is_shut_down()) throw system_error{Error::worker_closed};
    if (engine.queue_turns() == nullptr) {
      const auto turns = std::make_shared<QueueTurns>(engine);
      turns->start_thread();
      engine.resources().adopt(turns);
      engine.queue_turns() = turns.get();
    }
    return *engine.queue_turns();
  }

  void add(QueueTurn& turn) {
    if (all_.empty()) tell_thread(Order::poll);
    all_.push_back(turn);
    waiting_.push_back(turn);
    if (!in_list<Polled>(*this)) engine_.loop().keep_polling(*this);
    nap_ = kShortestNap;
    if (!review_timer_.timer_runs()) engine_.poller().start_timer(review_timer_, kReviewInterval);
  }

  void note_end() {
    nap_ = kShortestNap;  // The queue may come to its next turn at once.
    if (all_.empty()) tell_thread(Order::rest);
  }

  [[nodiscard]] bool is_empty() const { return all_.empty(); }

  void shut_down() override {
    tell_thread(Order::stop);
    for (const auto& turn : snapshot()) turn->fail(aborted());
    review_timer_.stop_timer();
  }

 private:
  enum class Order : std::uint32_t { rest, poll, stop };

  // A device wakes nobody when it writes a word, so a worker that waits for one only naps.
  static constexpr std::chrono::microseconds kShortestNap{20};
  static constexpr std::chrono::microseconds kLongestNap{500};
  static constexpr std::chrono::milliseconds kReviewInterval{50};
  // A queue comes to its turns in order, so the oldest are polled most often.
  static constexpr int kPolledAlways = 16;

  void start_thread() {
    halyard::start_thread([order = order_, known = engine_.weak_from_this()] {
      for (; order->load() != Order::stop; order->wait(Order::rest)) {
        const auto scheduler = known.lock();
        if (scheduler == nullptr) return;
        const auto is_over = [&] { return order->load() != Order::poll; };
        if (is_over()) continue;
        const Scheduler::Guard guard{*scheduler};
        if (!is_over()) scheduler->wait_until(is_over, guard);
      }
    }).detach();
  }

  void tell_thread(Order order) {
    if (order_->load() == Order::stop) return;
    order_->store(order);
    order_->notify_one();
  }

  bool poll() override { return poll_some(++polls_ % 64 == 0 ? INT_MAX : kPolledAlways); }

  // A turn that comes may end any other.
  bool poll_some(int most) {
    for (QueueTurn& turn : waiting_) {
      if (most-- == 0) break;
      if (turn.poll()) return true;
    }
    if (waiting_.empty()) leave_list<Polled>(*this);
    return false;
  }

  void ask_for_wake_up() override {
    polls_ = 63;
    if (nap_timer_.timer_runs()) return;
    engine_.poller().start_timer(nap_timer_, nap_);
    nap_ = std::min(kLongestNap, nap_ + (nap_ / 4));
  }

  std::vector<std::shared_ptr<QueueTurn>> snapshot() {
    std::vector<std::shared_ptr<QueueTurn>> turns;
    for (const QueueTurn& turn : all_) turns.push_back(turn.self_);
    return turns;
  }

  // A device that has failed comes to no more turns.
  void review() {
    std::map<int, error_code> faults;
    for (const auto& turn : snapshot()) {
      if (turn->hold_ == nullptr) continue;
      turn->hold_->attend();
      if (turn->hold_->is_broken()) turn->fail(broken_hold());
      if (turn->hold_ == nullptr || !in_list<QueueTurn>(*turn)) continue;
      const auto [fault, is_new] = faults.try_emplace(turn->hold_->device());
      if (is_new) fault->second = cuda::fault_of(fault->first);
      if (fault->second) turn->fail(fault->second);
    }
    if (!all_.empty()) engine_.poller().start_timer(review_timer_, kReviewInterval);
  }

  Engine& engine_;
  List<QueueTurn, QueueTurn> waiting_;
  List<QueueTurn, QueueTurns> all_;
  unsigned polls_ = 0;
  std::chrono::microseconds nap_ = kShortestNap;
  CallbackTimer nap_timer_{[] {}};
  CallbackTimer review_timer_{[this] { review(); }};
  std::shared_ptr<std::atomic<Order>> order_ = std::make_shared<std::atomic<Order>>(Order::rest);
};

std::unique_ptr<Hold> hold_for(const Engine& engine, QueueRef queue, bool only_receives) {
  Hold::help_owner = [] {
    auto* own = static_cast<Engine*>(Scheduler::of_this_handler());
    if (own == nullptr || own->is_shut_down() || own->queue_turns() == nullptr ||
        own->queue_turns()->is_empty())
      return false;
    own->poll_once();
    return true;
  };
  return std::make_unique<Hold>(queue, engine.settings().peer_timeout, only_receives);
}

void QueueTurn::begin(const std::shared_ptr<QueueTurn>& turn) {
  QueueTurns::of(turn->engine_).add(*turn);
  turn->self_ = turn;
}

bool QueueTurn::poll() {
  bool is_taken = false;
  if (const error_code error = attempt([&] { is_taken = hold_->try_take(); })) {
    fail(error);
    return true;
  }
  if (!is_taken) return false;
  leave_list<QueueTurn>(*this);
  inner_.pending->on_queue_turn();
  return true;
}

void QueueTurn::fail(const error_code& error) {
  leave_list<QueueTurn>(*this);
  if (!inner_.test()) inner_.pending->cancel(error);
}

void QueueTurn::end() {
  leave_list<QueueTurn>(*this);
  leave_list<QueueTurns>(*this);
  if (!hold_->finish() && !inner_.error) inner_.error = broken_hold();
  hold_ = nullptr;
  if (QueueTurns* turns = engine_.queue_turns()) turns->note_end();
  engine_.resources().release_later(std::move(self_));
  engine_.complete(outer_, inner_.error);
}

}  // namespace halyard::messaging

void halyard::detail::refuse_queue() {
  throw system_error{Error::bad_argument, "this operation takes no queue"};
}
