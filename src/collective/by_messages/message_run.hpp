#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>

#include "collective/by_messages/schedule.hpp"
#include "collective/job/transit.hpp"
#include "collective/run.hpp"
#include "collective/scratch.hpp"
#include "collective/stages.hpp"

namespace halyard::collective {

/// Runs a call's schedule with tagged messages. Each carries the call's seal as its header.
class MessageRun {
 public:
  /// Requests `driver` whenever it can advance again.
  MessageRun(Job& job, const Roster& roster, protocol::Mailbox& mailbox, messaging::Service& driver,
             ScratchPool& scratch);

  /// Both arguments must last until the run is over. Throws `std::bad_alloc`.
  void start(const Stage& stage, const Seal& seal);

  /// Adds what it copied to `bytes`.
  Advance advance(std::size_t& bytes);

  /// After `waiting`.
  [[nodiscard]] int awaited() const;
  /// The communicator's rank of any that is awaited and is out of reach, or `kNobody`.
  [[nodiscard]] int awaited_in_vain() const;
  [[nodiscard]] Discord discord() const { return discord_.value_or(Discord{}); }

  // Once the run is over, and no device works on it any more.
  void give_back_scratch() { scratch_.give_back(); }
  /// Whether its steps and transfers, which are kept for the next run, are worth giving back.
  [[nodiscard]] bool has_used_much() const { return schedule_.steps.size() > kFewSteps; }
  void release_memory();

  /// Ends the transfers, but those that UCX is moving by itself. True once none is left.
  bool abandon();

 private:
  static constexpr std::size_t kFewSteps = 64;

  struct Transfer {
    MessageRun& run;
    int peer = 0;
    bool finished = false;
    /// Once abandoned: the connection that it must wait for, and how far that had got.
    Connection* stalling = nullptr;
    std::uint64_t bytes_at_last_look = UINT64_MAX;

    void note_end(const error_code& error);
  };

  struct Send final : Outgoing, Transfer {
    Send(MessageRun& its_run, int rank, const protocol::MessageOutline& message)
        : Outgoing{message}, Transfer{its_run, rank} {}
    void finish(const error_code& error) override { note_end(error); }
  };

  struct Receive final : Incoming, Transfer {
    Receive(MessageRun& its_run, int rank, MutableView data)
        : Incoming{its_run.mailbox_, Goal::data, data, its_run.stage_->member(rank), 0},
          Transfer{its_run, rank} {}
    void finish(const error_code& error) override;
  };

  /// Keeps its places between rounds.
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
  void end_stalled_connections();

  Job& job_;
  const Roster& roster_;
  protocol::Mailbox& mailbox_;
  messaging::Service& driver_;
  const Stage* stage_ = nullptr;
  const Seal* seal_ = nullptr;
  Schedule schedule_;
  Scratch scratch_;
  std::byte* scratch_in_use_ = nullptr;

  std::size_t next_step_ = 0;
  std::size_t done_of_step_ = 0;
  Pool<Send> sends_;
  Pool<Receive> receives_;
  std::size_t unfinished_ = 0;
  bool advancing_ = false;
  bool abandoned_ = false;
  std::optional<Discord> discord_;
  messaging::CallbackTimer grace_;
};

}  // namespace halyard::collective
