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
/// too, because the program may be waiting for a queue and not for Halyard, even in a handler.
// NOLINTNEXTLINE(misc-use-internal-linkage): `QueueTurn` names it
class QueueTurns final : public Resource, private Polled {
 public:
  explicit QueueTurns(Engine& engine) : engine_{engine} { start_thread(); }
  QueueTurns(const QueueTurns&) = delete;
  QueueTurns& operator=(const QueueTurns&) = delete;
  ~QueueTurns() override { tell_thread(Order::stop); }

  void add(QueueTurn& turn) {
    if (all_.empty()) tell_thread(Order::poll);
    all_.push_back(turn);
    waiting_.push_back(turn);
    engine_.loop().keep_polling(*this);
    nap_ = kShortestNap;
    if (!review_timer_.timer_runs()) engine_.poller().start_timer(review_timer_, kReviewInterval);
  }

  void note_end() {
    nap_ = kShortestNap;  // The queue may come to its next turn at once.
    if (all_.empty()) tell_thread(Order::rest);
  }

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
  // A queue comes to its turns in order, so only the oldest are polled each time, and the rest once
  // in a round.
  static constexpr int kPolledAlways = 16;
  static constexpr unsigned kPollsPerRound = 64;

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
    engine_.set_unlocks_for_handlers(order == Order::poll);
    order_->store(order);
    order_->notify_one();
  }

  // It stops at a turn that comes, because that may end any other.
  bool poll() override {
    // A hold that is taken cannot break, and a handler that will have the lock may wait for it.
    if (engine_.handler_has_lock() && Scheduler::in_turn() != &engine_) return false;
    const bool polls_all = std::exchange(is_about_to_nap_, false) || ++polls_ % kPollsPerRound == 0;
    int most = polls_all ? INT_MAX : kPolledAlways;
    for (QueueTurn& turn : waiting_) {
      if (most-- == 0) break;
      if (turn.poll()) return true;
    }
    if (waiting_.empty()) leave_list<Polled>(*this);
    return false;
  }

  void ask_for_wake_up() override {
    is_about_to_nap_ = true;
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
  bool is_about_to_nap_ = false;
  std::chrono::microseconds nap_ = kShortestNap;
  CallbackTimer nap_timer_{[] {}};
  CallbackTimer review_timer_{[this] { review(); }};
  std::shared_ptr<std::atomic<Order>> order_ = std::make_shared<std::atomic<Order>>(Order::rest);
};

void QueueTurn::begin(const std::shared_ptr<QueueTurn>& turn) {
  Engine& engine = turn->engine_;
  if (engine.is_shut_down()) throw system_error{Error::worker_closed};
  turn->turns_ = engine.resources().single<QueueTurns>(engine);
  turn->turns_->add(*turn);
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
  turns_->note_end();
  engine_.resources().release_later(std::move(self_));
  engine_.complete(outer_, inner_.error);
}

}  // namespace halyard::messaging

void halyard::detail::refuse_queue() {
  throw system_error{Error::bad_argument, "this operation takes no queue"};
}
