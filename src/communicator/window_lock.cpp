// A window's locks, which are words in its segment.

#include <utility>

#include "communicator/window.hpp"
#include "core/asio_errors.hpp"
#include "messaging/adapters.hpp"

namespace halyard {
namespace {

using communicator::WindowState;

using Ranks = std::pair<int, int>;

void give_back(const WindowState& window, Ranks ranks, LockMode mode) {
  for (int rank = ranks.first; rank < ranks.second; ++rank) window.lock_of(rank).give_back(mode);
  for (int rank = ranks.first; rank < ranks.second; ++rank)
    window.control_block->notify(window.subject_of(rank));
}

}  // namespace

namespace detail {

class LockWait final : public Pending,
                       public communicator::PointToPoint,
                       private job::WaitSet::Waiter {
 public:
  LockWait(const detail::LockDescriptor& descriptor, Request& request, Ranks ranks)
      : Pending{descriptor.target->engine, request, descriptor.options.timeout},
        window_{std::static_pointer_cast<WindowState>(
            static_cast<messaging::Handle*>(descriptor.target)->shared_from_this())},
        waits_{window_->communicator().resources()->waits},
        ranks_{std::move(ranks)},
        mode_{descriptor.mode} {}

  void start() {
    communicator::CommunicatorState& state = window_->communicator();
    if (const error_code obstacle = state.obstacle(communicator::kAllRanks)) return fail(obstacle);
    if (look()) return;
    state.add(*this);
    state.watch(any_source);
    waits_.add(*this);
  }

  void cancel(const error_code& reason) override {
    const int rank = first_taken();
    if (reason != timed_out() || rank == kNobody) return fail(reason);
    fail(window_->lock_of(rank).explain_timeout(reason, rank));
  }

  // Releases the window later: it may hold the job's last handle, and the job must not be left from
  // inside one of its own callbacks.
  void fail(const error_code& error) override {
    waits_.remove(*this);
    scheduler().resources().release_later(std::move(window_));
    complete(error);
  }

 private:
  [[nodiscard]] int needed_rank() const override { return communicator::kAllRanks; }

  [[nodiscard]] Inquirer* inquirer() const override {
    return &window_->communicator().resources()->inquiry;
  }

  collective::Reporter::Entry entry() override {
    const int rank = awaited_ == kNobody ? ranks_.first : awaited_;
    return {{.kind = diagnosis::Operation::Kind::lock,
             .peer = window_->lock_of(rank).holder(),
             .tag = window_->communicator().group()[rank].job_rank},
            this};
  }

  [[nodiscard]] int first_taken() const {
    for (int rank = ranks_.first; rank < ranks_.second; ++rank) {
      if (!window_->lock_of(rank).is_open_to(mode_)) return rank;
    }
    return kNobody;
  }

  bool look() override {
    // Checks all locks before taking any, so as not to hold up other ranks with a lock that must be
    // given back.
    while ((awaited_ = first_taken()) == kNobody) {
      int next = ranks_.first;
      const int own_rank = window_->communicator().group().rank();
      while (next < ranks_.second && window_->lock_of(next).try_take(mode_, own_rank)) ++next;
      if (next == ranks_.second) return succeed();
      give_back(*window_, {ranks_.first, next}, mode_);
    }
    return false;
  }

  [[nodiscard]] job::NodeControlBlock::Subject subject() const override {
    return window_->subject_of(awaited_);
  }

  bool succeed() {
    waits_.remove(*this);
    ++window_->control_block->locks_held;
    auto& lock = result<WindowLock>();
    lock.window_ = std::move(window_);
    lock.ranks_ = ranks_;
    lock.mode_ = mode_;
    complete({});
    return true;
  }

  std::shared_ptr<WindowState> window_;
  job::WaitSet& waits_;
  Ranks ranks_;
  LockMode mode_;
  int awaited_ = kNobody;
};

void submit(LockDescriptor& descriptor, Request& request) {
  const int size = static_cast<WindowState*>(descriptor.target)->communicator().group().size();
  require_rank(descriptor.rank, size, "the locked rank");
  const Ranks ranks = descriptor.all ? Ranks{0, size} : Ranks{descriptor.rank, descriptor.rank + 1};
  (new LockWait{descriptor, request, ranks})->start();
}

std::string describe(const LockDescriptor& /*descriptor*/) { return "lock"; }

HALYARD_INSTANTIATE(LockDescriptor);

}  // namespace detail

void WindowLock::unlock() noexcept {
  if (window_ == nullptr) return;
  const auto& window = static_cast<WindowState&>(*window_);
  // In a forked child, the lock is still the parent's.
  if (!window.segment.is_inherited()) give_back(window, ranks_, mode_);
  --window.control_block->locks_held;
  window_ = nullptr;
}

}  // namespace halyard
