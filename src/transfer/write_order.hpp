#pragma once

#include <halyard/core/error.hpp>
#include <iterator>
#include <utility>

#include "core/intrusive_list.hpp"
#include "progress/loop.hpp"

namespace halyard::transfer {

/// Holds a remote region's flushes back until the writes that started before them have ended, and
/// tells them of those that failed. It needs the worker lock.
class WriteOrder {
 public:
  /// A write, an atomic or a flush.
  struct Entry : ListHook<Entry> {
    /// Set for a flush. It is deferred when the flush has become the first entry.
    DeferredTask* flush = nullptr;
    /// For a flush: why an earlier write failed.
    error_code failure;
  };

  explicit WriteOrder(Loop& loop) : loop_{loop} {}

  void add(Entry& entry) { entries_.push_back(entry); }
  [[nodiscard]] bool is_first(const Entry& entry) const { return &entries_.front() == &entry; }

  void add_flush(Entry& entry, DeferredTask& task) {
    entry.flush = &task;
    entry.failure = std::exchange(unreported_, {});
    // It covers all that the flush before it covers.
    for (auto before = entries_.rbegin(); !entry.failure && before != entries_.rend(); ++before) {
      entry.failure = before->failure;
      if (before->flush != nullptr) break;
    }
    add(entry);
  }

  /// `failure` fails the flushes that wait for the entry. If there are none and `is_kept`, it fails
  /// the next.
  void remove(Entry& entry, const error_code& failure, bool is_kept) {
    for (auto later = std::next(entries_.iterator_to(entry)); failure && later != entries_.end();
         ++later) {
      if (later->flush == nullptr) continue;
      if (!later->failure) later->failure = failure;
      is_kept = false;
    }
    if (failure && is_kept && !unreported_) unreported_ = failure;
    leave_list<Entry>(entry);
    if (!entries_.empty() && entries_.front().flush != nullptr)
      loop_.defer(*entries_.front().flush);
  }

 private:
  Loop& loop_;
  List<Entry, Entry> entries_;
  error_code unreported_;
};

}  // namespace halyard::transfer
