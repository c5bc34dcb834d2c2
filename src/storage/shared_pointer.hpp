#pragma once

#include <halyard/collective/communicator.hpp>
#include <halyard/collective/shared_window.hpp>
#include <mutex>
#include <optional>

#include "storage/posix_file.hpp"

namespace halyard::storage {

/// A position that any rank can advance alone, whatever the others are doing.
///
/// It is the sum of a base, which all ranks change alike in collectives, and a counter of what they
/// have taken alone. Collectives add up the ranks' own shares instead of reading that counter. So
/// between hosts its file is only made if some rank does use the position alone.
class SharedPointer {
 public:
  /// A collective, as are `take_in_order`, `settled` and `seek`. Between hosts, the counter is a
  /// hidden file in the folder of `beside`.
  SharedPointer(Communicator ranks, const std::string& beside, std::int64_t position);

  /// Advances the position by `size`, and returns where it was.
  std::int64_t take(std::int64_t size);
  /// The same for all ranks, in their order.
  std::int64_t take_in_order(std::int64_t size);
  /// The position, once all ranks have come.
  std::int64_t settled();
  /// Goes where rank 0 says. No rank may have taken anything since `settled`.
  void seek(std::int64_t position);

  /// Call when no rank uses the position any more.
  void remove_counter() const;

 private:
  std::int64_t add_to_counter(std::int64_t size);

  Communicator ranks_;
  SharedWindow<std::int64_t> window_;
  std::string counter_path_;
  std::optional<PosixFile> counter_file_;
  std::mutex mutex_;
  std::int64_t base_;
  /// What this rank has added to the counter.
  std::int64_t own_share_ = 0;
  /// The counter at the last collective.
  std::int64_t all_shares_ = 0;
};

}  // namespace halyard::storage
