#include "progress/asio_driver.hpp"

#include <atomic>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/thread_pool.hpp>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace halyard {
namespace asio = boost::asio;

namespace {

/// Adjusts the count of outstanding work in the io_context or thread_pool behind an executor.
struct WorkCount {
  std::function<void()> add_work;
  std::function<void()> remove_work;
};

template <class Context>
std::optional<WorkCount> work_count_behind(const asio::any_io_executor& executor) {
  using Plain = typename Context::executor_type;
  using Tracked = std::decay_t<decltype(asio::require(
      std::declval<Plain>(), asio::execution::outstanding_work_t::tracked))>;
  using AnyStrand = asio::strand<asio::any_io_executor>;
  const auto of = [](const Plain& plain) {
    return WorkCount{.add_work = [plain] { plain.on_work_started(); },
                     .remove_work = [plain] { plain.on_work_finished(); }};
  };
  const std::type_info& type = executor.target_type();
  if (type == typeid(Plain)) return of(*executor.target<Plain>());
  if (type == typeid(Tracked)) return of(executor.target<Tracked>()->context().get_executor());
  if (type == typeid(asio::strand<Plain>)) {
    return of(executor.target<asio::strand<Plain>>()->get_inner_executor());
  }
  if (type != typeid(AnyStrand)) return std::nullopt;
  return work_count_behind<Context>(executor.target<AnyStrand>()->get_inner_executor());
}

/// The poller descriptor's executor. With the user's, Asio would count a wait as work repeatedly.
struct UncountedExecutor {
  [[nodiscard]] asio::execution_context& query(asio::execution::context_t) const {
    return asio::query(*users, asio::execution::context);
  }
  [[nodiscard]] asio::any_io_executor require(asio::execution::blocking_t::never_t never) const {
    return asio::require(*users, never);
  }
  template <class Function>
  void execute(Function function) const {
    function();
  }
  bool operator==(const UncountedExecutor&) const = default;

  const asio::any_io_executor* users;
};

using PollerDescriptor = asio::posix::basic_stream_descriptor<UncountedExecutor>;

/// Destroys the workers' pending handlers when their execution context goes first, as Asio does its
/// own. Those handlers may own the very workers that hold them.
class Registry final : public asio::execution_context::service {
 public:
  // NOLINTNEXTLINE(bugprone-throwing-static-initialization): its constructor is empty
  static inline asio::execution_context::id id;

  explicit Registry(asio::execution_context& context) : service{context} {}

  void add(const std::shared_ptr<Scheduler>& scheduler) {
    const std::scoped_lock lock{mutex_};
    std::erase_if(schedulers_, [](const auto& other) { return other.expired(); });
    schedulers_.push_back(scheduler);
  }

 private:
  void shutdown() override {
    for (const auto& weak : std::exchange(schedulers_, {})) {
      if (const auto scheduler = weak.lock()) scheduler->abandon();
    }
  }

  std::mutex mutex_;
  std::vector<std::weak_ptr<Scheduler>> schedulers_;
};

class AsioDriver final : public Driver {
 public:
  AsioDriver(Scheduler& scheduler, const asio::any_io_executor& executor)
      : scheduler_{scheduler},
        executor_{asio::prefer(executor, asio::execution::outstanding_work_t::untracked)},
        work_count_{work_count_behind<asio::io_context>(executor)} {
    if (!work_count_) work_count_ = work_count_behind<asio::thread_pool>(executor);
    descriptor_.emplace(UncountedExecutor{&executor_}, scheduler.loop().poller().descriptor());
  }
  AsioDriver(const AsioDriver&) = delete;
  AsioDriver& operator=(const AsioDriver&) = delete;
  ~AsioDriver() override { release_descriptor(); }

  [[nodiscard]] const asio::any_io_executor& executor() const { return executor_; }

  [[gnu::noinline]] void schedule() override {
    if (!executor_) return;
    set_work(true);
    // A blocking call does the polling itself, and schedules when it ends.
    if (!scheduled_ && !scheduler_.blocking()) post_turn();
  }

  std::shared_ptr<void> hold_work() override {
    return executor_ ? std::make_shared<asio::any_io_executor>(tracked_executor()) : nullptr;
  }

  void release_descriptor() override {
    if (descriptor_) descriptor_->release();
    descriptor_.reset();
  }

  void abandon() override {
    set_work(false);
    executor_ = nullptr;
  }

 private:
  [[nodiscard]] asio::any_io_executor tracked_executor() const {
    return asio::prefer(executor_, asio::execution::outstanding_work_t::tracked);
  }

  void set_work(bool has_work) {
    if (std::exchange(has_work_, has_work) != has_work)
      work_ = has_work ? tracked_executor() : nullptr;
  }

  void post_turn() {
    scheduled_ = true;
    asio::post(executor_, [this, scheduler = scheduler_.shared_from_this()] { take_turn(true); });
  }

  void take_turn(bool posted) {
    if (!scheduler_.worker_lock().try_lock()) {
      // The lock's holder will schedule another turn after it has run this task.
      return scheduler_.run([this, posted] {
        scheduled_ = scheduled_ && !posted;
        scheduler_.note_turn_refused();
      });
    }
    const std::scoped_lock held{std::adopt_lock, scheduler_.worker_lock()};
    if (scheduled_ && !posted) return;
    scheduled_ = true;
    try {
      after_turn(scheduler_.take_turn());
    } catch (...) {
      post_turn();  // A handler threw. The rest run when the user runs the executor again.
      throw;
    }
  }

  void after_turn(Scheduler::Next next) {
    if (next == Scheduler::Next::turn) return post_turn();
    scheduled_ = false;
    const bool has_work = next == Scheduler::Next::wait;
    set_work(has_work);
    if (!descriptor_) return;
    if (has_work || work_count_) {
      wait(*descriptor_);
    } else {
      descriptor_->cancel();
    }
  }

  // With a known context the wait does not count as work. So an idle worker still answers its
  // peers while the context runs for other reasons, and yet lets run() return.
  void wait(PollerDescriptor& descriptor) {
    if (waiting_.exchange(true)) return;
    descriptor.async_wait(asio::posix::descriptor_base::wait_read,
                          [this, scheduler = scheduler_.shared_from_this()](const error_code&) {
                            if (work_count_) work_count_->add_work();
                            waiting_ = false;
                            asio::dispatch(executor_, [this, scheduler] { take_turn(false); });
                          });
    // Safe only inside a handler, whose own count keeps the context from stopping here.
    if (work_count_) work_count_->remove_work();
  }

  Scheduler& scheduler_;
  asio::any_io_executor executor_;
  asio::any_io_executor work_;
  std::optional<WorkCount> work_count_;
  std::optional<PollerDescriptor> descriptor_;
  std::atomic<bool> waiting_ = false;
};

}  // namespace

void drive_with_asio(const std::shared_ptr<Scheduler>& scheduler,
                     const asio::any_io_executor& executor) {
  scheduler->set_driver(std::make_unique<AsioDriver>(*scheduler, executor));
  // Registered after the descriptor: Asio's services end in reverse, and ours needs the reactor.
  asio::use_service<Registry>(asio::query(executor, asio::execution::context)).add(scheduler);
}

const asio::any_io_executor& executor_of(Scheduler& scheduler) {
  return static_cast<AsioDriver&>(scheduler.driver()).executor();
}

}  // namespace halyard
