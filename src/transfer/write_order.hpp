#pragma once

#include <cstdint>
#include <halyard/core/error.hpp>
#include <utility>

#include "core/intrusive_list.hpp"
#include "progress/loop.hpp"

namespace halyard::transfer {

/// Holds a remote region's flushes back until the writes that started before them have ended, and
/// tells them of those that failed. It needs the worker lock.
class WriteOrder {
 public:
  struct Unfailed;

  /// A write, an atomic or a flush.
  struct Entry : ListHook<Entry> {
    /// Later entries have higher numbers.
    std::uint64_t number = 0;
  };

  struct Flush : Entry, ListHook<Flush>, ListHook<Unfailed> {
    /// It is deferred when the flush has become the first entry.
    DeferredTask* task = nullptr;
    /// Why an earlier write failed.
    error_code failure;
  };

  explicit WriteOrder(Loop& loop) : loop_{loop} {}

  void add(Entry& entry) {
    entry.number = ++last_number_;
    entries_.push_back(entry);
  }
  [[nodiscard]] bool is_first(const Entry& entry) const { return &entries_.front() == &entry; }

  void add_flush(Flush& flush, DeferredTask& task) {
    flush.task = &task;
    flush.failure = std::exchange(unreported_, {});
    // It covers all that the flush before it covers.
    if (!flush.failure && !flushes_.empty()) flush.failure = flushes_.back().failure;
    add(flush);
    flushes_.push_back(flush);
    if (!flush.failure) unfailed_.push_back(flush);
  }

  /// `failure` fails the flushes that wait for the entry. If there are none and `is_kept`, it fails
  /// the next.
  void remove(Entry& entry, const error_code& failure, bool is_kept) {
    const auto ends_later = [&](const auto& flushes) {
      return !flushes.empty() && flushes.back().number > entry.number;
    };
    if (failure && is_kept && !unreported_ && !ends_later(flushes_)) unreported_ = failure;
    for (; failure && ends_later(unfailed_); unfailed_.pop_back())
      unfailed_.back().failure = failure;
    leave_list<Entry>(entry);
    if (!flushes_.empty() && is_first(flushes_.front())) loop_.defer(*flushes_.front().task);
  }

  void add_failure(const error_code& failure) {
    if (!unreported_) unreported_ = failure;
  }

  /// One that has not reported its failure leaves it to the next.
  void remove_flush(Flush& flush) {
    leave_list<Flush>(flush);
    leave_list<Unfailed>(flush);
    remove(flush, flush.failure, true);
  }

 private:
  Loop& loop_;
  List<Entry, Entry> entries_;
  List<Flush, Flush> flushes_;
  /// With this, the failures of all entries together take linear time.
  List<Flush, Unfailed> unfailed_;
  std::uint64_t last_number_ = 0;
  error_code unreported_;
};

}  // namespace halyard::transfer
