#pragma once

#include <map>

#include "protocol/operation.hpp"

namespace halyard::protocol {

/// The callee's side of the calls that are answered in parts. It keeps each call's replies in
/// order, and holds them back while its caller has a window's worth that it has not taken.
class StreamSender {
 public:
  /// The replies that may go are moved to the end of `ready`.
  explicit StreamSender(List<SendOperation>& ready) : ready_{ready} {}

  /// Why the call takes no further reply, if that is so.
  [[nodiscard]] error_code failure_of(std::uint64_t call) const;

  void add(SendOperation& reply);
  /// Call it when a reply's payload has become ready.
  void advance(std::uint64_t call);
  /// False if the caller gives back more than it has got.
  bool on_credit(std::uint64_t call, std::uint64_t bytes);
  /// Moves the replies that are held back to `unsent`, for the caller to end.
  void fail(std::uint64_t call, const error_code& reason, List<SendOperation>& unsent);
  /// No more replies to this call will be added.
  void release(std::uint64_t call);

 private:
  struct Stream {
    List<SendOperation> held_back;
    std::uint64_t untaken = 0;
    error_code failure;
    bool is_released = false;
  };

  List<SendOperation>& ready_;
  std::map<std::uint64_t, Stream> streams_;
};

}  // namespace halyard::protocol
