// A window's locks, which are words in its segment.

#include <utility>

#include "collective/arguments.hpp"
#include "collective/operations.hpp"
#include "collective/window.hpp"
#include "core/asio_errors.hpp"
#include "core/text.hpp"

namespace halyard {
namespace collective {
namespace {

using Ranks = std::pair<int, int>;

bool is_open_to(LockMode mode, std::uint32_t word) {
  return mode == LockMode::shared ? (word & WindowState::kExclusive) == 0 : word == 0;
}

bool try_take(WindowState::Lock& lock, LockMode mode, int own_rank) {
  const std::uint32_t own = WindowState::kExclusive | static_cast<std::uint32_t>(own_rank);
  for (std::uint32_t word = lock.load(); is_open_to(mode, word);) {
    if (lock.compare_exchange_weak(word, mode == LockMode::shared ? word + 1 : own)) return true;
  }
  return false;
}

void give_back(const WindowState& window, Ranks ranks, LockMode mode) {
  for (int rank = ranks.first; rank < ranks.second; ++rank) {
    if (mode == LockMode::shared) {
      --window.lock_of(rank);
    } else {
      window.lock_of(rank) = 0;
    }
  }
  for (int rank = ranks.first; rank < ranks.second; ++rank)
    window.board->notify(window.subject_of(rank));
}

}  // namespace

class LockWait final : public messaging::Pending, public Dependent, private WaitSet::Waiter {
 public:
  LockWait(const detail::LockRequest& request, detail::Completion& completion, Ranks ranks)
      : Pending{request.target->engine, completion, request.options.timeout},
        window_{std::static_pointer_cast<WindowState>(
            static_cast<messaging::Handle*>(request.target)->shared_from_this())},
        waits_{window_->group().collectives().waits()},
        ranks_{std::move(ranks)},
        mode_{request.mode} {}

  void start() {
    Group& group = window_->group();
    if (const error_code obstacle = group.obstacle(kNoRank)) return end(obstacle);
    if (look()) return;
    group.add(*this);
    group.watch(any_source);
    waits_.add(*this);
  }

  void cancel(const error_code& reason) override {
    const int rank = first_taken();
    if (reason != timed_out() || rank == kNobody) return end(reason);
    const std::uint32_t word = window_->lock_of(rank);
    const std::string holder = (word & WindowState::kExclusive) == 0
                                   ? std::string{"is shared"}
                                   : concat("rank ", word & ~WindowState::kExclusive, " holds");
    end(explained(reason,
                  concat("timed out waiting for the lock on rank ", rank, ", which ", holder)));
  }

  void check_hope() override {
    if (const error_code obstacle = window_->group().obstacle(kNoRank)) end(obstacle);
  }

 private:
  [[nodiscard]] int first_taken() const {
    for (int rank = ranks_.first; rank < ranks_.second; ++rank) {
      if (!is_open_to(mode_, window_->lock_of(rank))) return rank;
    }
    return kNobody;
  }

  bool look() override {
    // Looking first spares the others a lock that is taken only to be given back.
    while ((awaited_ = first_taken()) == kNobody) {
      int next = ranks_.first;
      const int own_rank = window_->group().roster().rank();
      while (next < ranks_.second && try_take(window_->lock_of(next), mode_, own_rank)) ++next;
      if (next == ranks_.second) return succeed();
      give_back(*window_, {ranks_.first, next}, mode_);
    }
    return false;
  }

  [[nodiscard]] Board::Subject subject() const override { return window_->subject_of(awaited_); }

  bool succeed() {
    waits_.remove(*this);
    ++window_->board->locks_held;
    auto& lock = result<WindowLock>();
    lock.window_ = std::move(window_);
    lock.ranks_ = ranks_;
    lock.mode_ = mode_;
    complete({});
    return true;
  }

  // This may hold the last handle, and a job must not be left in the middle of its own work.
  void end(const error_code& error) {
    waits_.remove(*this);
    engine().release_later(std::move(window_));
    complete(error);
  }

  std::shared_ptr<WindowState> window_;
  WaitSet& waits_;
  Ranks ranks_;
  LockMode mode_;
  int awaited_ = kNobody;
};

void begin(detail::LockRequest& request, detail::Completion& completion) {
  const int size = static_cast<WindowState*>(request.target)->group().roster().size();
  require_rank(request.rank, size, "the locked rank");
  const Ranks ranks = request.all ? Ranks{0, size} : Ranks{request.rank, request.rank + 1};
  (new LockWait{request, completion, ranks})->start();
}

}  // namespace collective

void WindowLock::unlock() noexcept {
  if (window_ == nullptr) return;
  const auto& window = static_cast<collective::WindowState&>(*window_);
  // In a forked child, the lock is still the parent's.
  if (!window.segment.is_inherited()) collective::give_back(window, ranks_, mode_);
  --window.board->locks_held;
  window_ = nullptr;
}

}  // namespace halyard
