#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <halyard/core/counters.hpp>
#include <vector>

#include "protocol/borrower.hpp"
#include "protocol/envelope.hpp"
#include "protocol/matcher.hpp"
#include "protocol/outbox.hpp"

namespace halyard::protocol {

/// The receiving half of a channel: credit, stored messages, pulls and chunks.
/// A function that takes what the peer sent returns false, or null, if that breaks the protocol.
class Receiver {
 public:
  /// `owner` lets the layer above find its way from an envelope back to its connection.
  Receiver(Outbox& outbox, Matcher& matcher, EndpointId id, void* owner, std::uint64_t credit,
           std::size_t max_announced, const Link::Sizes& sizes)
      : outbox_{outbox},
        matcher_{matcher},
        id_{id},
        owner_{owner},
        window_{credit},
        max_announced_{max_announced},
        sizes_{sizes} {}

  /// The fast path, for a plain message that breaks no rule. Otherwise it does nothing.
  bool try_take_plain(MessageId id, Bytes payload, Label label = {});

  bool on_batch(WireReader records, Label label);
  bool on_message(const MessageFrame& frame, std::size_t frame_size);

  /// Returns the reply as a held envelope.
  Envelope* on_reply(const MessageFrame& frame);
  void on_unwanted_reply(const MessageFrame& frame);

  /// The head of a chunk.
  struct Chunk {
    std::uint64_t serial = 0;
    std::uint64_t offset = 0;
    bool confirmed = true;
  };

  bool on_chunk(const Chunk& chunk, Bytes payload);
  bool on_loan(const Chunk& chunk, const Loan& loan);
  bool on_helped(std::uint64_t serial, bool helped);
  /// Does the copies that were put off until the sender had been asked to help.
  void read_loans() { borrower_.read_own_parts(); }

  /// For a chunk that the transport writes itself: says where to. `end_landing` must follow.
  Envelope* begin_landing(const Chunk& chunk, std::uint64_t size, std::vector<MutableView>& places);
  /// After a failed landing, the channel must have failed first.
  void end_landing(Envelope& envelope);

  bool on_withdraw(std::uint64_t serial);
  void on_recall(std::uint64_t serial);
  void on_credit_request();

  /// Moves a matched message's payload into a receive that is large enough.
  void deliver(Envelope& envelope, ReceiveOperation& receive);
  void fetch(Envelope& envelope, ReceiveOperation& receive);

  /// Parts a receive from the payload that it pulls, unless the link or the sender may be writing
  /// that.
  static void drop_rest(ReceiveOperation& receive, bool link_lends);

  /// The holder is done with the envelope. Tells the sender if it goes unfetched or unanswered.
  static void release(Envelope& envelope);

  /// Takes no more messages. Those stored can still be received, and pulls run on.
  /// Waiting receives end with `pending`, and later ones with `later`.
  void stop(const error_code& pending, const error_code& later);
  /// After `stop`: no more chunks will come either.
  void cut_off_pulls(const error_code& error);
  /// `unwanted` spares what a handler or a receive from any peer is going to take.
  enum class Discard : std::uint8_t { all, unwanted, none };
  void discard_stored(Discard which);

  [[nodiscard]] bool stopped() const { return stopped_; }
  [[nodiscard]] const error_code& stop_reason() const { return stop_reason_; }
  [[nodiscard]] bool pulling() const { return !announced_.empty(); }
  [[nodiscard]] bool stores_messages() const { return counters_.stored_bytes != 0; }
  /// A message came after `stop`, so nothing further will be acknowledged.
  [[nodiscard]] bool dropped_payload() const { return dropped_payload_; }
  [[nodiscard]] bool landing() const { return landings_ != 0; }
  /// How many frames with payload we may acknowledge.
  [[nodiscard]] std::uint64_t payload_frames() const { return payload_frames_; }
  [[nodiscard]] const Counters& counters() const { return counters_; }
  [[nodiscard]] void* owner() const { return owner_; }
  PeerQueues& queues() { return queues_; }

 private:
  using Payload = Envelope::Payload;

  void count_payload_frame(std::uint64_t size) {
    if (!dropped_payload_) ++payload_frames_;
    counters_.bytes_received += size;
  }

  void count_eager(std::uint64_t size) {
    ++counters_.eager_received;
    count_payload_frame(size);
  }

  [[nodiscard]] bool has_room_for(std::uint64_t credit) const {
    return counters_.stored_bytes + owed_ + credit <= window_;
  }

  void give_back(std::uint64_t stored_credit) {
    counters_.stored_bytes -= stored_credit;
    owe(stored_credit);
    if (stopped_ && !stores_messages()) [[unlikely]]
      outbox_.request_pump();  // The owner may be staying only for these.
  }

  void owe(std::uint64_t credit) {
    owed_ += credit;
    if (owed_ >= window_ / 4 || credit_wanted_) [[unlikely]]
      send_credit();
  }

  /// The receive that an eager message can go straight into, or null.
  ReceiveOperation* direct_receive(MessageId id, std::uint64_t size, Label label);
  void store_plain(MessageId id, Bytes payload, Label label, std::uint64_t credit);
  void finish_direct(ReceiveOperation& receive, Bytes payload, std::uint64_t credit);
  void send_credit();
  void drop_payload();
  void forget_announcement(const Envelope& envelope);
  void reject(const Envelope& envelope);
  Envelope* open_envelope(const MessageFrame& frame, std::uint64_t credit);
  Envelope* expecting(const Chunk& chunk, std::uint64_t size);
  static void accept(Envelope& envelope, const Chunk& chunk, std::uint64_t size);
  bool try_split(Envelope& envelope, const Loan& loan);
  void end_loan(Envelope& envelope, std::size_t taken);
  error_code write_whole(ReceiveOperation& receive, Bytes payload);
  void pull(Envelope& envelope, ReceiveOperation& receive);
  void finish_if_whole(Envelope& envelope);
  void finish_receive(Envelope& envelope, ReceiveOperation& receive, const error_code& error);
  void lose(Envelope& envelope, Payload how);
  [[nodiscard]] error_code error_of(Payload payload) const;
  [[nodiscard]] std::vector<Envelope*> announced_in(Payload payload) const;
  void discard(Envelope& envelope);

  Outbox& outbox_;
  Counters counters_;
  Matcher& matcher_;
  EndpointId id_;
  void* owner_;
  std::uint64_t window_;
  std::uint64_t owed_ = 0;
  std::uint64_t payload_frames_ = 0;
  std::size_t max_announced_;
  std::size_t announced_weight_ = 0;
  std::size_t landings_ = 0;
  bool credit_wanted_ = false;
  bool stopped_ = false;
  bool dropped_payload_ = false;  // Nothing after a dropped message may be acknowledged.
  error_code stop_reason_;
  error_code cut_off_reason_;
  Link::Sizes sizes_;
  Borrower borrower_;
  PeerQueues queues_;
  boost::unordered_flat_map<std::uint64_t, Envelope*> announced_;  // Or pulled.
};

}  // namespace halyard::protocol
