#pragma once

#include <cstdint>
#include <deque>
#include <halyard/collective/communicator.hpp>
#include <halyard/memory/buffer.hpp>
#include <memory>
#include <set>
#include <vector>

namespace halyard::communicator {

/// Tagged sends that nobody waits for. Each has a copy of its data, and keeps its communicator and
/// this object alive until it has ended. Any thread may call it, always for the same worker.
class HALYARD_API BufferedSends : public std::enable_shared_from_this<BufferedSends> {
 public:
  /// What a message takes of the capacity beyond its bytes.
  static constexpr std::uint64_t kOverhead = 96;

  explicit BufferedSends(std::uint64_t capacity) : room_{capacity} {}

  /// Sends `copy` in the place of the descriptor's data. Returns an error that comes at once, which
  /// is `too_many_pending` if there is no room. `may_be_dropped`: it is no error if its rank has
  /// left.
  error_code send(detail::TaggedSendDescriptor message, Buffer copy, bool may_be_dropped);

  /// Completes the polled request when all sends so far have ended, with the first error that no
  /// flush has had yet. `target` is any object of the worker.
  void flush(detail::Object& target, detail::Request& request);

 private:
  struct Flush {
    /// It waits for the sends below this number.
    std::uint64_t mark;
    detail::Request* request;
  };

  void end_flushes(detail::Object& target);

  std::uint64_t room_;
  std::uint64_t next_number_ = 0;
  std::set<std::uint64_t> unfinished_;
  std::deque<Flush> flushes_;
  error_code error_;
  /// The communicators of finished sends. Dropping the last handle ends a communicator, which is
  /// not safe inside the loop, so the next call does it.
  std::vector<std::shared_ptr<detail::Object>> spent_;
};

}  // namespace halyard::communicator
