#pragma once

#include <halyard/memory/buffer.hpp>
#include <memory>

#include "collective/bare.hpp"
#include "collective/group.hpp"

namespace halyard::collective {

/// A `BareReceive` under way. It owns itself, and has no timer unless it must wait for a peer that
/// stands still.
class BareReceiving final : public Incoming, public Dependent, public detail::Cached {
 public:
  /// The arguments must have been checked. The result is gone once the completion is done.
  static BareReceiving* start(const BareReceive& request, detail::CompletionOf<Status>& completion,
                              bool is_awaited);

  /// Whether it waits for ranks that have left.
  [[nodiscard]] bool is_hopeless() const { return group_.obstacle(needed_rank()).failed(); }
  /// From now on it ends when it is hopeless.
  void note_awaited();
  void cancel_if_unmatched();

 private:
  class Stall;

  /// What few receives need.
  struct Extras {
    /// Once this is set, the group may go while a transfer runs on.
    error_code obstacle;
    Stall* stall = nullptr;
    /// The end of a message that does not fit.
    Buffer excess;
  };

  struct DeleteExtras {
    [[gnu::noinline]] void operator()(Extras* extras) const { delete extras; }
  };

  BareReceiving(const BareReceive& request, detail::CompletionOf<Status>& completion,
                bool is_awaited);

  void finish(const error_code& error) override;
  void finish_unusually(const error_code& error);
  bool make_room(std::uint64_t size) override;
  void check_hope() override;
  [[nodiscard]] int needed_rank() const;
  Extras& extras();

  Group& group_;
  messaging::Engine& engine_;
  detail::CompletionOf<Status>& completion_;
  Message* claimed_;
  bool other_threads_may_send_;
  bool is_awaited_;
  std::unique_ptr<Extras, DeleteExtras> extras_;
};

}  // namespace halyard::collective
