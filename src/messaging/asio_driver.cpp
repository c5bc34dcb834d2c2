#include "messaging/asio_driver.hpp"

#include <atomic>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace halyard::messaging {
namespace asio = boost::asio;

namespace {

using IoExecutor = asio::io_context::executor_type;

std::optional<IoExecutor> io_context_behind(const asio::any_io_executor& executor) {
  if (executor.target_type() == typeid(IoExecutor)) return *executor.target<IoExecutor>();
  if (executor.target_type() == typeid(asio::strand<IoExecutor>)) {
    return executor.target<asio::strand<IoExecutor>>()->get_inner_executor();
  }
  if (executor.target_type() == typeid(asio::strand<asio::any_io_executor>)) {
    return io_context_behind(
        executor.target<asio::strand<asio::any_io_executor>>()->get_inner_executor());
  }
  using Tracked = std::decay_t<decltype(asio::require(
      std::declval<IoExecutor>(), asio::execution::outstanding_work_t::tracked))>;
  if (executor.target_type() == typeid(Tracked)) {
    return executor.target<Tracked>()->context().get_executor();
  }
  return std::nullopt;
}

/// When an execution context goes first, its pending handlers are destroyed, as Asio's own are.
/// They may own the very workers that hold them.
class Registry final : public asio::execution_context::service {
 public:
  // NOLINTNEXTLINE(bugprone-throwing-static-initialization): its constructor is empty
  static inline asio::execution_context::id id;

  explicit Registry(asio::execution_context& context) : service{context} {}

  void add(const std::shared_ptr<Engine>& engine) {
    const std::scoped_lock lock{mutex_};
    std::erase_if(engines_, [](const auto& other) { return other.expired(); });
    engines_.push_back(engine);
  }

 private:
  void shutdown() override {
    for (const auto& weak : std::exchange(engines_, {})) {
      if (const auto engine = weak.lock()) engine->abandon();
    }
  }

  std::mutex mutex_;
  std::vector<std::weak_ptr<Engine>> engines_;
};

class AsioDriver final : public Driver {
 public:
  AsioDriver(Engine& engine, const asio::any_io_executor& executor)
      : engine_{engine},
        executor_{asio::prefer(executor, asio::execution::outstanding_work_t::untracked)},
        io_{io_context_behind(executor)} {
    descriptor_.emplace(io_ ? asio::any_io_executor{*io_} : executor_,
                        engine.loop().poller().descriptor());
  }
  AsioDriver(const AsioDriver&) = delete;
  AsioDriver& operator=(const AsioDriver&) = delete;
  ~AsioDriver() override { release_descriptor(); }

  [[nodiscard]] const asio::any_io_executor& executor() const { return executor_; }

  void schedule() override {
    if (!executor_) return;
    if (!work_) work_ = tracked_executor();
    // A blocking call does the polling itself, and schedules when it ends.
    if (!scheduled_ && !engine_.blocking()) post_turn();
  }

  std::shared_ptr<void> hold_work() override {
    return executor_ ? std::make_shared<asio::any_io_executor>(tracked_executor()) : nullptr;
  }

  void release_descriptor() override {
    if (descriptor_) descriptor_->release();
    descriptor_.reset();
  }

  void abandon() override {
    work_ = nullptr;
    executor_ = nullptr;
  }

 private:
  [[nodiscard]] asio::any_io_executor tracked_executor() const {
    return asio::prefer(executor_, asio::execution::outstanding_work_t::tracked);
  }

  void post_turn() {
    scheduled_ = true;
    asio::post(executor_, [this, engine = engine_.shared_from_this()] { take_turn(true); });
  }

  void take_turn(bool posted) {
    if (!engine_.gate().try_enter()) {
      // Whoever is inside will schedule another turn after this task.
      return engine_.run([this, posted] { scheduled_ = scheduled_ && !posted; });
    }
    const GateExit exit{engine_.gate()};
    if (scheduled_ && !posted) return;
    scheduled_ = true;
    try {
      after_turn(engine_.take_turn());
    } catch (...) {
      post_turn();  // A handler threw. The rest run when the user runs the executor again.
      throw;
    }
  }

  void after_turn(Engine::Next next) {
    if (next == Engine::Next::turn) return post_turn();
    scheduled_ = false;
    const bool has_work = next == Engine::Next::wait;
    if (has_work != static_cast<bool>(work_)) work_ = has_work ? tracked_executor() : nullptr;
    if (!descriptor_) return;
    if (has_work || io_) {
      wait(*descriptor_);
    } else {
      descriptor_->cancel();
    }
  }

  // On an io_context the wait does not count as work. So an idle worker still answers its peers
  // while the context runs for other reasons, and yet lets run() return.
  void wait(asio::posix::stream_descriptor& descriptor) {
    if (waiting_.exchange(true)) return;
    descriptor.async_wait(asio::posix::descriptor_base::wait_read,
                          [this, engine = engine_.shared_from_this()](const error_code&) {
                            if (io_) io_->on_work_started();
                            waiting_ = false;
                            asio::dispatch(executor_, [this, engine] { take_turn(false); });
                          });
    // Safe only inside a handler, whose own count keeps the context from stopping here.
    if (io_) io_->on_work_finished();
  }

  Engine& engine_;
  asio::any_io_executor executor_;
  asio::any_io_executor work_;
  std::optional<IoExecutor> io_;
  std::optional<asio::posix::stream_descriptor> descriptor_;
  bool scheduled_ = false;  // Or running.
  std::atomic<bool> waiting_ = false;
};

}  // namespace

void drive_with_asio(const std::shared_ptr<Engine>& engine, const asio::any_io_executor& executor) {
  engine->set_driver(std::make_unique<AsioDriver>(*engine, executor));
  // After the driver's descriptor: services shut down in reverse, and ours needs the reactor.
  asio::use_service<Registry>(asio::query(executor, asio::execution::context)).add(engine);
}

const asio::any_io_executor& executor_of(Engine& engine) {
  return static_cast<AsioDriver&>(engine.driver()).executor();
}

}  // namespace halyard::messaging
