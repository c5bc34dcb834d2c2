#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>

#include "collective/algorithms/schedule.hpp"
#include "collective/executor.hpp"
#include "collective/scratch.hpp"
#include "core/asio_errors.hpp"
#include "job/group.hpp"
#include "job/rank_messages.hpp"

namespace halyard::collective {

/// Runs a call's schedule with tagged messages. Each carries the collective's header.
class MessageRun final : public Executor {
 public:
  /// The run defers `driver` to the loop whenever it can advance again. Runs that share a mailbox
  /// at the same time need different tags.
  MessageRun(job::Job& job, const job::Group& group, protocol::Mailbox& mailbox, int tag,
             DeferredTask& driver, ScratchPool& scratch);

  /// For the stages that start from now on.
  void set_cancellable(bool is_cancellable) { is_cancellable_ = is_cancellable; }
  void start(const Stage& stage, const CollectiveHeader& header) override;
  Advance advance(std::size_t& bytes) override;
  [[nodiscard]] int awaited() const override;
  [[nodiscard]] Mismatch mismatch() const override { return mismatch_.value_or(Mismatch{}); }
  bool finish() override {
    scratch_.give_back();
    return schedule_.steps.size() > kFewSteps;
  }

  /// The communicator's rank of an awaited peer that is no longer present, or `kNobody`.
  [[nodiscard]] int awaited_in_vain() const;
  /// Call only between stages.
  void release_memory();

  /// As the pipeline's, but `INT64_MAX` for none.
  std::int64_t take_start_of_payloads() { return std::exchange(start_of_payloads_, INT64_MAX); }

  /// Cancels the messages, except those that UCX is moving by itself. True once none is left.
  bool abandon();

 private:
  static constexpr std::size_t kFewSteps = 64;

  struct InFlight : messaging::PayloadMover {
    InFlight(MessageRun& its_run, int rank) : run{its_run}, peer{rank} {}
    void note_end(const error_code& error, const trace::Route& route);
    void drop() { end_or_watch(aborted(), job::Rest::is_dropped, job::Rest::is_dropped); }
    [[nodiscard]] Direction direction() const final { return Direction::both; }

    MessageRun& run;
    int peer;
    bool finished = false;

   protected:
    ~InFlight() = default;
  };

  struct Send final : job::RankSend, InFlight {
    Send(MessageRun& its_run, int rank, const protocol::MessageOutline& message)
        : job::RankSend{message}, InFlight{its_run, rank} {}
    void finish(const error_code& error) override { note_end(error, route); }
    [[nodiscard]] bool is_cancellable() const override { return run.is_cancellable_; }
    job::Connection* try_cancel(const error_code& reason, job::Rest rest) override {
      return withdraw(reason, rest);
    }
  };

  struct Receive final : job::RankReceive, InFlight {
    Receive(MessageRun& its_run, int rank, MutableView data)
        : job::RankReceive{its_run.mailbox_, Goal::data, data, its_run.stage_->member(rank),
                           its_run.tag_},
          InFlight{its_run, rank} {}
    void finish(const error_code& error) override;
    [[nodiscard]] bool is_cancellable() const override { return run.is_cancellable_; }
    job::Connection* try_cancel(const error_code& reason, job::Rest rest) override {
      return withdraw(reason, rest);
    }
  };

  /// Storage for a round's sends or receives, reused by the next round.
  template <class Item>
  struct Pool {
    template <class... Arguments>
    Item& add(Arguments&&... arguments) {
      if (used == places.size()) places.emplace_back();
      return places[used++].emplace(std::forward<Arguments>(arguments)...);
    }

    void release() {
      decltype(places){}.swap(places);
      used = 0;
    }

    std::deque<std::optional<Item>> places;
    std::size_t used = 0;
  };

  template <class Self, class Visitor>
  static void for_each_unfinished(Self& self, Visitor visit);
  [[nodiscard]] const std::byte* source(Place place) const;
  [[nodiscard]] std::byte* target(Place place) const;
  [[nodiscard]] MemoryKind kind_of(ConstView memory) const;
  Advance take_steps(std::size_t& bytes);
  void send(const Step& step);
  void receive(const Step& step);
  std::size_t work_on(const Step& step);

  job::Job& job_;
  const job::Group& group_;
  protocol::Mailbox& mailbox_;
  int tag_;
  DeferredTask& driver_;
  const Stage* stage_ = nullptr;
  const CollectiveHeader* header_ = nullptr;
  Schedule schedule_;
  Scratch scratch_;
  std::byte* scratch_in_use_ = nullptr;

  std::size_t next_step_ = 0;
  std::size_t done_of_step_ = 0;
  Pool<Send> sends_;
  Pool<Receive> receives_;
  std::size_t unfinished_ = 0;
  std::int64_t start_of_payloads_ = INT64_MAX;
  bool is_cancellable_ = false;
  bool advancing_ = false;
  bool abandoned_ = false;
  std::optional<Mismatch> mismatch_;
};

}  // namespace halyard::collective
