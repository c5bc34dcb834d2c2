#include "protocol/model.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string>

#include "core/asio_errors.hpp"

namespace test::model {
namespace {

using Goal = protocol::ReceiveOperation::Goal;

// The first piece is short and the second long, so that chunks are both copied and zero-copy.
template <class View>
std::vector<View> split(View whole, std::size_t count) {
  std::vector<View> pieces;
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t size = i + 1 == count ? whole.size() : whole.size() * i / 2;
    pieces.push_back(whole.subview(0, i == 0 && count > 1 ? whole.size() % 7 : size));
    whole = whole.subview(pieces.back().size());
  }
  return pieces;
}

bool same(ConstView bytes, const Data& expected) {
  return std::ranges::equal(bytes.as_span<std::uint8_t>(), expected);
}

void check_description(const halyard::MessageInfo& info, const Message& message) {
  require(info.id() == message.id && info.size() == message.payload.size() &&
              same(info.header(), message.header_bytes) &&
              std::ranges::equal(info.piece_sizes(), message.piece_sizes),
          "the id, header and piece sizes arrive as they were sent");
  require(message.protocol == Protocol::automatic || info.protocol() == message.protocol,
          "a forced protocol is honoured");
}

bool ends_a_connection(const error_code& error) {
  return error == Error::endpoint_closed || error == Error::peer_closed ||
         error == Error::peer_lost || error == halyard::aborted();
}

}  // namespace

void broken(const char* rule) { throw std::logic_error{std::string{"broken rule: "} + rule}; }

void require(bool holds, const char* rule) {
  if (!holds) broken(rule);
}

Message::Message(Peer& sender, std::uint16_t its_number, std::size_t payload_size,
                 std::size_t header_size, std::size_t piece_count)
    : Timed{{}},
      from{sender},
      number{its_number},
      payload{pattern(payload_size, number)},
      header_bytes{pattern(header_size, number)} {
  std::memcpy((header_size != 0 ? header_bytes : payload).data(), &number, sizeof number);
  zero_copy_ = payload;
  zero_copy_.insert(zero_copy_.end(), header_bytes.begin(), header_bytes.end());
  pieces = split(ConstView{zero_copy_}.subview(0, payload_size), piece_count);
  header = ConstView{zero_copy_}.subview(payload_size);
  for (const ConstView& piece : pieces.views()) piece_sizes.push_back(piece.size());
}

void Message::on_finish() {
  std::ranges::fill(zero_copy_, 0xee);
  zero_copy_ = Data{};
}

void Batch::on_finish() {
  for (Message* message : members) message->finish(result);
}

Receipt::Receipt(Goal wanted, std::size_t size, std::size_t piece_count)
    : Timed{wanted, {}}, room(size) {
  pieces = split(halyard::MutableView{room}, piece_count);
  info = &received;
}

Model::Model(const protocol::Link::Sizes& sizes, bool in_job)
    : ends_{{{matchers_[0], true, 1, in_job, sizes},
             {matchers_[1], false, 2, in_job, sizes},
             {matchers_[0], true, 3, in_job, sizes},
             {matchers_[2], false, 4, in_job, sizes}}},
      peers{{{ends_[0]}, {ends_[1]}, {ends_[2]}, {ends_[3]}}} {
  for (std::size_t i = 0; i < peers.size(); ++i) peers.at(i).other = &peers.at(i ^ 1U);
}

Message& Model::numbered(ConstView header, ConstView payload) {
  const ConstView bytes = header.empty() ? payload : header;
  std::uint16_t number = 0;
  require(bytes.size() >= sizeof number, "a message arrives whole");
  std::memcpy(&number, bytes.data(), sizeof number);
  require(number < messages.size(), "only what was sent arrives");
  return messages[number];
}

Peer& Model::owner_of(const protocol::Envelope& envelope) {
  return *std::ranges::find(peers, &envelope.receiver,
                            [](const Peer& peer) { return &peer.end.channel.receiver(); });
}

Message& Model::behind(const protocol::Envelope& envelope) {
  if (envelope.info.protocol() == Protocol::eager) {
    return numbered(envelope.info.header(), envelope.stored());
  }
  const Peer* sender = owner_of(envelope).other;
  const auto found = std::ranges::find_if(messages, [&](const Message& message) {
    return &message.from == sender && message.serial == envelope.serial;
  });
  require(found != messages.end(), "only what was sent is announced");
  return *found;
}

void Model::look() {
  std::vector<Message*> matches;
  for (Receipt& receipt : receipts) {
    if (!receipt.seen) look_at(receipt, matches);
  }
  std::ranges::sort(matches, {}, &Message::number);
  for (const Message* message : matches) {
    if (message->was_put_back) continue;
    const auto [last, is_first] = last_matched_.try_emplace({&message->from, message->id});
    require(is_first || last->second < message->number, "messages are matched in send order");
    last->second = message->number;
  }

  for (Message& message : messages) {
    if (!message.pending() && !std::exchange(message.seen, true)) look_at(message);
  }
  for (Flush& flush : flushes) {
    if (!flush.pending() && !std::exchange(flush.seen, true)) look_at(flush);
  }
  for (const Peer& peer : peers) {
    require(!peer.end.channel.violated(), "an honest peer breaks no rule");
    require(
        peer.end.channel.counters().stored_bytes <= kCredit + peer.end.matcher.budget().outside(),
        "stored messages fit the credit, but for those that were asked for");
  }
}

void Model::look_at(Receipt& receipt, std::vector<Message*>& matches) {
  receipt.seen = !receipt.pending();
  if (receipt.goal != Goal::fetch && (receipt.succeeded() || receipt.envelope != nullptr)) {
    Message& message = receipt.envelope != nullptr
                           ? behind(*receipt.envelope)
                           : numbered(receipt.received.header(), receipt.room);
    if (std::exchange(receipt.match, &message) != &message) {
      require(!std::exchange(message.matched, true), "a message is matched once");
      require(message.id == receipt.id && message.answers == nullptr &&
                  (receipt.source == nullptr ||
                   receipt.source == &message.from.other->end.channel.receiver()),
              "a receive gets the id and the peer that it named");
      matches.push_back(&message);
    }
  }
  if (!receipt.succeeded()) return;

  if (receipt.match == nullptr) broken("a receive succeeds only with a message");
  Message& message = *receipt.match;
  if (receipt.goal == Goal::envelope) {
    if (receipt.envelope == nullptr) broken("a receive of an envelope succeeds only with one");
    check_description(receipt.envelope->info, message);
    return held.push_back({receipt.envelope, &message, message.from.other});
  }
  if (receipt.goal == Goal::data) check_description(receipt.received, message);
  require(same(ConstView{receipt.room}.subview(0, message.payload.size()), message.payload),
          "a payload arrives exactly");
  require(!std::exchange(message.delivered, true), "a payload is delivered once");
}

void Model::look_at(Message& message) {
  const error_code& error = message.result;
  const Peer& from = message.from;
  const bool anyone_ended = from.gave_up || from.cut || from.other->gave_up || from.other->cut;
  require(!error || error == Error::too_many_pending || error == Error::rejected ||
              error == Error::eager_too_large || error == Error::already_replied ||
              (error == Error::no_reply && message.role == protocol::kCall) ||
              (error == halyard::timed_out() && message.cancelled) ||
              (error == Error::outcome_unknown && message.cancelled && message.is_tentative) ||
              (ends_a_connection(error) && anyone_ended),
          "a send fails only for a reason");
  require(error != Error::rejected || message.dropped || message.answers != nullptr || anyone_ended,
          "only a dropped message is rejected");
  const auto answers_it = [&](const Message& reply) {
    return reply.answers == &message && reply.serial != 0;
  };
  require(error != Error::rejected || anyone_ended || std::ranges::none_of(messages, answers_it),
          "an answered call is not rejected");
  require((message.reply != nullptr) == (message.role == protocol::kCall && !error),
          "a call succeeds with a reply");
  if (message.reply == nullptr) return;
  Message& reply = behind(*message.reply);
  require(reply.answers == &message, "a call gets its own reply");
  check_description(message.reply->info, reply);
  reply.matched = true;
  held.push_back({message.reply, &reply, &message.from});
}

void Model::look_at(Flush& flush) {
  for (std::size_t i = 0; i < flush.messages_before && !flush.result; ++i) {
    Message& message = messages[i];
    if (&message.from != flush.by || message.role == protocol::kCall) continue;
    // A send that has failed may yet wait for the link to give its memory back.
    if (message.is_concluded && message.outcome) continue;
    require(!message.pending(), "a flush waits for earlier sends");
    message.flushed = true;
  }
}

void Model::check_end() const {
  const auto all_finished = [](const auto& operations) {
    return std::ranges::none_of(operations, [](const auto& one) { return one.pending(); });
  };
  require(all_finished(messages) && all_finished(receipts) && all_finished(flushes),
          "every operation ends");
  for (const Receipt& receipt : receipts) {
    require(receipt.room == receipt.room_at_finish, "nothing writes to a finished receive");
  }
  for (const Message& message : messages) {
    if (message.role != 0) continue;
    const Peer& to = *message.from.other;
    const bool must_arrive = message.flushed || (!message.from.cut && !to.cut);
    require(message.result || !must_arrive || message.delivered || message.dropped || to.gave_up,
            "a message that was sent is not lost");
    require(!message.delivered || !message.result || message.result == Error::outcome_unknown ||
                (ends_a_connection(message.result) && !message.flushed),
            "a message that was refused or cancelled is not delivered");
  }
  for (const Peer& peer : peers) {
    require(
        peer.end.channel.counters().stored_bytes == 0 && peer.end.matcher.budget().outside() == 0,
        "all stored messages are freed");
  }
}

}  // namespace test::model
