#pragma once

#include <halyard/core/error.hpp>

#include "core/intrusive_list.hpp"

namespace halyard::messaging {

/// Holds a connection's flushes and closes back until the one-sided transfers that started before
/// them have ended. A transfer is several messages, or none, so the channel cannot know of it.
class TransferOrder {
 public:
  class Entry : public ListHook<TransferOrder> {
   public:
    Entry() = default;
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;

    [[nodiscard]] virtual bool is_wait() const { return false; }
    /// Called on a wait once earlier transfers end. `loss` is set if one ended with the connection.
    virtual void on_turn(const error_code& /*loss*/) {}
    /// The user has aborted the endpoint. The entry must not end inside this call.
    virtual void on_abort() {}

   protected:
    ~Entry() = default;
  };

  void add_transfer(Entry& transfer) { entries_.push_back(transfer); }
  void add_wait(Entry& wait) { entries_.empty() ? wait.on_turn({}) : entries_.push_back(wait); }

  void abort() {
    for (Entry& entry : entries_) entry.on_abort();
  }

  void remove_transfer(Entry& transfer, const error_code& loss) {
    leave_list<TransferOrder>(transfer);
    if (loss) loss_ = loss;
    while (!entries_.empty() && entries_.front().is_wait()) {
      Entry& wait = entries_.front();
      entries_.pop_front();
      wait.on_turn(loss_);
    }
  }

 private:
  List<Entry, TransferOrder> entries_;
  error_code loss_;
};

}  // namespace halyard::messaging
