#pragma once

#include <map>

#include "protocol/envelope.hpp"
#include "protocol/outbox.hpp"

namespace halyard::protocol {

/// The caller's side of the calls that are answered in parts. A stream lasts while the layer above
/// holds its latest part or waits for the next. Then the callee is told that nobody listens.
class StreamReceiver {
 public:
  explicit StreamReceiver(Outbox& outbox) : outbox_{outbox} {}

  /// The first part has arrived, and goes to the layer above as the call's reply.
  void open(Envelope& first);
  /// Whether the call has a stream that takes further replies.
  [[nodiscard]] bool expects(std::uint64_t call) const;
  /// Takes a held reply to such a call. False if it is beyond the window.
  bool on_reply(Envelope& reply);
  /// No more will come. The replies that have arrived can still be taken.
  void end(std::uint64_t call, const error_code& reason);
  void end_all(const error_code& reason);

  /// Gives `next` the stream's next reply as its envelope. A failure of `next` ends the stream.
  void start_next(std::uint64_t call, ReceiveOperation& next);
  void cancel_next(std::uint64_t call, const error_code& reason);
  void on_released(const Envelope& part);

 private:
  struct Stream {
    CallClock::time_point deadline;
    List<Envelope, ByPeer> replies{};
    Envelope* latest = nullptr;
    ReceiveOperation* next = nullptr;
    /// The parts' costs that the callee has not got back, and those of them that are due.
    std::uint64_t spent = 0;
    std::uint64_t owed = 0;
    bool has_last = false;
    error_code failure{};
  };
  using Streams = std::map<std::uint64_t, Stream>;

  void note_taken(Streams::iterator entry, Envelope& part);
  void serve(Streams::iterator entry);
  void close(Streams::iterator entry, error_code reason);

  Outbox& outbox_;
  Streams streams_;
};

}  // namespace halyard::protocol
