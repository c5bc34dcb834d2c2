#pragma once

#include <algorithm>
#include <cstddef>
#include <halyard/protocol/message_info.hpp>
#include <iterator>
#include <unordered_map>

namespace halyard::protocol {

/// One `Entry` per message id, made on demand. An entry stays when it empties, so that a busy id
/// allocates nothing; empty ones are swept whenever the table has doubled.
template <class Entry, class Id = MessageId>
class IdTable {
 public:
  /// The reference lasts until the next look-up, and for as long as the entry is not empty.
  Entry& operator[](Id id) {
    if (last_ == nullptr || last_id_ != id) [[unlikely]]
      look_up(id);
    return *last_;
  }

  template <class Visitor>
  void for_each(Visitor visit) {
    for (auto& [id, entry] : entries_) visit(entry);
  }

 private:
  static constexpr std::size_t kFirstSweep = 1024;

  [[gnu::noinline]] void look_up(Id id) {
    if (entries_.size() >= next_sweep_) {
      for (auto item = entries_.begin(); item != entries_.end();) {
        item = item->second.expire() ? entries_.erase(item) : std::next(item);
      }
      next_sweep_ = std::max(kFirstSweep, 2 * entries_.size());
    }
    last_ = &entries_[id];
    last_id_ = id;
  }

  Entry* last_ = nullptr;
  Id last_id_ = 0;
  std::size_t next_sweep_ = kFirstSweep;
  std::unordered_map<Id, Entry> entries_;
};

}  // namespace halyard::protocol
