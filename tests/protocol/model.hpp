#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "protocol/rig.hpp"

// What a user of the protocol layer may expect, whatever order things happen in. The model is told
// what is started, and throws as soon as an outcome contradicts it.
namespace test::model {

void require(bool holds, const char* rule);
[[noreturn]] void broken(const char* rule);

/// An operation that notes when it finished, and insists that it does so once.
template <class Base>
struct Timed : Base {
  using Base::Base;

  void finish(const error_code& error) override {
    static std::size_t clock = 0;
    require(finished_at == 0, "an operation ends once");
    finished_at = ++clock;
    result = error;
    on_finish();
  }
  [[nodiscard]] bool is_cancellable() const override { return has_timeout; }
  [[nodiscard]] bool pending() const { return finished_at == 0; }
  [[nodiscard]] bool succeeded() const { return !pending() && !result; }

  std::size_t finished_at = 0;
  error_code result;
  bool has_timeout = false;
  bool seen = false;  // The model has looked at the result.

 protected:
  ~Timed() = default;
  virtual void on_finish() {}
};

struct Peer;

/// A message, a call or a reply. Its number is in its header, or else at the start of its payload.
struct Message final : Timed<protocol::SendOperation> {
  Message(Peer& sender, std::uint16_t its_number, std::size_t payload_size, std::size_t header_size,
          std::size_t piece_count);

  Peer& from;
  std::uint16_t number;
  Data payload;
  Data header_bytes;
  std::vector<std::uint64_t> piece_sizes;
  const Message* answers = nullptr;
  bool cancelled = false;
  bool flushed = false;
  bool matched = false;
  bool was_put_back = false;
  bool delivered = false;
  bool dropped = false;  // Its receiver let it go unfetched.

 private:
  // What the protocol reads. It is spoilt and freed as soon as the send finishes.
  void on_finish() override;
  Data zero_copy_;
};

struct Batch final : Timed<protocol::BatchOperation> {
  std::vector<Message*> members;

 private:
  void on_finish() override;
};

/// A receive or a fetch.
struct Receipt final : Timed<protocol::ReceiveOperation> {
  Receipt(Goal wanted, std::size_t size, std::size_t piece_count);

  Data room;
  Data room_at_finish;
  halyard::MessageInfo received;
  Message* match = nullptr;

 private:
  void on_finish() override { room_at_finish = room; }
};

struct Flush final : Timed<protocol::WaitOperation> {
  Peer* by = nullptr;
  std::size_t messages_before = 0;
};

struct Held {
  protocol::Envelope* envelope;
  Message* message;
  Peer* by;
};

struct Peer {
  End& end;
  Peer* other = nullptr;
  /// It has closed, left or aborted, and so given up what it had not received.
  bool gave_up = false;
  bool cut = false;
};

class Model {
 public:
  /// The first and third peer share a matcher, as two endpoints of one worker do.
  Model(const protocol::Link::Sizes& sizes, bool in_job);

  /// Checks what has happened since the last look.
  void look();

  /// For when everything has finished and all that can be received has been.
  void check_end() const;

  std::deque<Message> messages;
  std::deque<Batch> batches;
  std::deque<Receipt> receipts;
  std::deque<Flush> flushes;
  std::vector<Held> held;

 private:
  void look_at(Receipt& receipt, std::vector<Message*>& matches);
  void look_at(Message& message);
  void look_at(Flush& flush);
  Message& numbered(ConstView header, ConstView payload);
  Message& behind(const protocol::Envelope& envelope);
  Peer& owner_of(const protocol::Envelope& envelope);

  std::map<std::pair<const Peer*, halyard::MessageId>, std::uint16_t> last_matched_;
  std::array<protocol::Matcher, 3> matchers_;
  std::array<End, 4> ends_;

 public:
  std::array<Peer, 4> peers;
};

}  // namespace test::model
