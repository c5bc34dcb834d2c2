#pragma once

#include <cstdint>

#include "protocol/matcher.hpp"

namespace halyard::protocol {

class Mailbox;

/// A receive by source and tag; `id` is the tag. Either may be `Mailbox::kAny`.
struct TaggedReceive : ReceiveOperation {
  TaggedReceive(Goal wanted, MutablePieces&& list) : ReceiveOperation{wanted, std::move(list)} {
    is_tagged = true;
  }

  Mailbox* mailbox = nullptr;
  std::uint32_t wanted_source = 0;
  /// The source of the matched message. It is set together with `info`.
  std::uint32_t found_source = 0;

  // The mailbox's own state.
  std::uint64_t order = 0;

 protected:
  ~TaggedReceive() = default;
};

/// Pairs tagged messages with receives by MPI's rules, in constant time: a message goes to the
/// oldest receive that fits it, and a receive takes the oldest message that fits.
class Mailbox {
 public:
  static constexpr std::uint32_t kAny = UINT32_MAX;

  explicit Mailbox(Matcher& matcher);
  /// Makes the companion of `main`, which must not close earlier. Senders can derive its id.
  Mailbox(Matcher& matcher, const Mailbox& main);
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  /// No receive may be unfinished.
  ~Mailbox() { close(); }

  /// Drops the stored messages, and all that arrive later.
  void close();

  /// Drops the messages that take credit, also later ones. The others stay until their senders
  /// withdraw them.
  void drop_payloads();

  /// What senders put into `Label::mailbox`. Never zero.
  [[nodiscard]] std::uint32_t id() const { return id_; }
  static constexpr std::uint32_t companion_of(std::uint32_t id) { return id | (1U << 31U); }

  /// Like `Matcher::start`, for a receive whose `capacity` and `on_device` are set.
  void post(TaggedReceive& receive) { post(receive, Matcher::Place::last); }

  /// The receive that the next message with this source and tag would match, or null.
  TaggedReceive* next_receive(std::uint32_t source, MessageId tag);

  /// All stored messages. Those of one peer are in send order.
  List<Envelope, ByWorker>& messages() { return all_.messages; }

 private:
  friend Matcher;

  static std::uint64_t key_of(std::uint32_t source, MessageId tag) {
    return (std::uint64_t{source} << 32U) | tag;
  }

  void post(TaggedReceive& receive, Matcher::Place place);
  bool try_match(Envelope& envelope);
  void offer(Envelope& envelope);
  void put_back(Envelope& envelope);
  void file_for_wildcards(Envelope& envelope);

  Matcher& matcher_;
  std::uint32_t id_;
  bool closed_ = false;
  bool drops_payloads_ = false;
  std::uint64_t next_order_ = 0;
  IdTable<Queues<ByPeer>, std::uint64_t> exact_;
  Queues<ByWorker> all_;
  // The indexes by source and by tag are kept only once a wildcard receive has been posted.
  bool has_wildcards_ = false;
  IdTable<Queues<BySource>> by_source_;
  IdTable<Queues<ByTag>> by_tag_;
};

}  // namespace halyard::protocol
