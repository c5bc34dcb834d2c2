#pragma once

#include <deque>
#include <list>

#include "communicator/one_sided/region_path.hpp"
#include "communicator/one_sided/update.hpp"
#include "communicator/state.hpp"

namespace halyard::communicator::one_sided {

class Window;

/// What this rank has asked of one other by messages. It packs accesses into messages in their
/// order, and bounds how many of those are unanswered.
class TargetQueue final : private PointToPoint, private DeferredTask {
 public:
  TargetQueue(Window& window, int rank)
      : window_{window}, rank_{rank}, region_path_{window, rank} {}

  /// The access must not be empty.
  void start(Access&& access, Request& request);
  void start_lock(const detail::PartLockDescriptor& lock, Request& request);

  void on_answers(Bytes body);
  void on_lock_answer(const Head& head);
  void on_region(Bytes body) { region_path_.on_region(body); }
  /// Fails all operations, also later ones.
  void close(const error_code& error);

 private:
  struct Entry {
    explicit Entry(Access&& its_access) : access{std::move(its_access)} {}
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() = default;

    /// No more is sent of an access that has ended early.
    [[nodiscard]] bool is_sent() const { return pending == nullptr || cursor.is_at_end(); }
    void end(const error_code& error);

    Access access;
    RunCursor cursor{access};
    /// Null once it has ended.
    Pending* pending = nullptr;
    std::size_t unanswered = 0;
  };

  struct SentStep {
    Entry* entry = nullptr;
    /// Where its answer goes.
    std::span<std::byte> fetched;
  };

  [[nodiscard]] int needed_rank() const override { return rank_; }
  void fail(const error_code& obstacle) override;
  collective::Reporter::Entry entry() override;
  void run_deferred() override;

  bool admits(Request& request);
  void send_queued();
  bool add_step(Entry& entry, std::string& message, std::size_t& answer_size);
  void drop_finished();
  void send_lock();
  void end_lock(const error_code& error);
  void give_up_lock(const error_code& error);
  void end_all(const error_code& error);

  Window& window_;
  int rank_;
  RegionPath region_path_;
  /// These have nothing more to send. Each that has not ended awaits an answer.
  std::list<Entry> sent_;
  /// The first of these may have been sent in part.
  std::list<Entry> unsent_;
  std::size_t bytes_since_sending_ = 0;
  std::deque<SentStep> steps_;
  /// The number of steps in each message that is unanswered.
  std::deque<std::size_t> messages_;
  Pending* lock_ = nullptr;
  LockMode lock_mode_{};
  /// False while `lock_` waits for the answers to requests that were given up.
  bool is_lock_sent_ = false;
  // Of the last request for the lock that was sent, and of the last that was answered.
  std::uint16_t lock_serial_ = 0;
  std::uint16_t answered_serial_ = 0;
  /// It ends the operations after the step, so that answers which have arrived still count.
  error_code obstacle_;
  error_code closed_by_;
};

}  // namespace halyard::communicator::one_sided
