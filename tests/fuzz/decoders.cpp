// A libFuzzer target for all that a peer can send: greetings, accesses, and frames or a socket's
// stream to a channel in use.

#include <cstdlib>
#include <deque>

#include "collective/recovery/agreement.hpp"
#include "communicator/one_sided/wire.hpp"
#include "communicator/routed_edge.hpp"
#include "core/asio_errors.hpp"
#include "diagnosis/analysis.hpp"
#include "diagnosis/status_page.hpp"
#include "fuzz/wire_up.hpp"
#include "protocol/greeting.hpp"
#include "protocol/rig.hpp"
#include "storage/pieces.hpp"
#include "transfer/access.hpp"
#include "transfer/extent_table.hpp"
#include "transport/queue/queue.hpp"
#include "transport/socket/records.hpp"

namespace test {
namespace {

using halyard::Bytes;
using protocol::WireReader;
using Goal = protocol::ReceiveOperation::Goal;

void require(bool holds) {
  if (!holds) std::abort();
}

// A table that is accepted leads nowhere outside its region.
void read_extent_table(WireReader& in) {
  const auto region_size = in.take<std::uint64_t>();
  const halyard::Extent run{in.take<std::uint64_t>(), in.take<std::uint64_t>()};
  const auto table = halyard::transfer::ExtentTable::decode(in.rest(), region_size);
  if (!table || !run.lies_within(table->size())) return;
  std::uint64_t covered = 0;
  table->translate(run, [&](halyard::Extent part) {
    require(part.size != 0 && part.lies_within(region_size));
    covered += part.size;
  });
  require(covered == run.size);
}

// Pieces that are accepted lie within their stripe.
void read_stripe_pieces(WireReader& in) {
  const auto stripe = in.take<std::uint32_t>();
  const auto bytes = in.take<std::uint32_t>();
  std::vector<halyard::storage::Piece> pieces;
  while (in.ok() && !in.rest().empty())
    pieces.push_back({in.take<std::uint32_t>(), in.take<std::uint32_t>()});
  if (!are_valid(pieces, stripe, bytes)) return;
  for (const auto [offset, size] : pieces)
    require(size <= bytes && size <= stripe - offset && offset < stripe);
}

// An edge that is accepted joins two ranks, and after the last round is at one of its ends.
void read_routed_edge(WireReader& in) {
  const auto number = [&] { return static_cast<int>(in.take<std::uint32_t>()); };
  const std::int64_t size = 2 + in.take<std::uint16_t>();
  const auto rank = static_cast<int>(in.take<std::uint16_t>() % size);
  const std::int64_t step = std::int64_t{1} << (in.take<std::uint8_t>() % 17U);
  const halyard::communicator::RoutedEdge routed{
      {number(), number(), number()}, number(), number()};
  if (step >= size || !routed.may_arrive_at(rank, size, step)) return;
  for (const int end : {routed.edge.source, routed.edge.destination})
    require(end >= 0 && end < size);
  require(2 * step < size || routed.target() == rank);
}

// What a window accepts is what its own encoder would have sent, and has whole elements.
void read_window_message(WireReader& in) {
  namespace one_sided = halyard::communicator::one_sided;
  const Bytes message = in.rest();
  const auto head = one_sided::Head::decode(in);
  if (!head) return;
  WireReader answers = in;
  if (const auto answer = one_sided::StepAnswer::decode(answers, head->serial))
    require(answer->refusal != one_sided::Refusal::none || answer->fetched.size() == head->serial);
  std::string again = head->encode();
  while (const auto step = one_sided::Step::decode(in)) {
    require(!step->update.is_atomic() || step->size % step->update.type.size == 0);
    require(step->input.size() == (step->update.has_input() ? step->size : 0U));
    step->append_to(again);
  }
  require(halyard::ConstView{message}.as_string().starts_with(again));
}

// As the handshake does it: only as many bytes as the decoder asks for.
void read_greeting(Bytes stream) {
  for (std::size_t known = 0; known <= stream.size();) {
    const Frame exact{stream.begin(), stream.begin() + static_cast<std::ptrdiff_t>(known)};
    const auto [error, missing, greeting] = protocol::decode_greeting(exact);
    if (error) return;
    if (missing == 0) return require(encode(greeting) == exact);
    require(missing <= 65536);
    known += missing;
  }
}

// So that the fuzzer need not guess all the lengths, it also gets to fill in a well-formed
// greeting.
void make_and_read_greeting(WireReader in) {
  const auto text = [&] {
    return std::string{ConstView{in.take_bytes(in.take<std::uint8_t>())}.as_string()};
  };
  Frame bytes = encode(protocol::Greeting{.step = protocol::Greeting::Step{in.take<std::uint8_t>()},
                                          .credit = in.take<std::uint64_t>(),
                                          .offer = {in.take<std::uint8_t>(), text(), text()},
                                          .locality = text(),
                                          .ucx_address = text()});
  bytes[in.take<std::uint16_t>() % bytes.size()] ^= std::byte{in.take<std::uint8_t>()};
  read_greeting(bytes);
}

// The buffer has a block of its own, so that the sanitizer sees any read past it.
void read_queue(Bytes content) {
  std::vector<std::uint64_t> memory(64);
  halyard::copy_bytes(memory.data(), content.data(), std::min(content.size(), memory.size() * 8));
  halyard::queues::QueueReader reader{std::as_writable_bytes(std::span{memory})};
  for (int records = 0; records < 16 && reader.has_record(); ++records) {
    const Bytes bytes = reader.take().bytes;
    require(std::ranges::equal(Frame{bytes.begin(), bytes.end()}, bytes));
  }
}

/// A channel whose user is honest and whose peer is the fuzzer.
class Victim : halyard::sockets::RecordReader::Owner {
 public:
  void play(WireReader script) {
    while (!script.rest().empty() && script.ok() && !channel().violated()) {
      const auto step = script.take<std::uint8_t>();
      if (step < 128) {
        hear(step, script);
      } else {
        act(step % 16, script.take<std::uint8_t>());
      }
      while (end_.pump() || take_sent_frame()) {
      }
      require(channel().counters().stored_bytes <= kCredit + end_.matcher.budget().outside());
    }
    finish();
  }

 private:
  protocol::Channel& channel() { return end_.channel; }

  bool take_sent_frame() {
    if (stalled_ || end_.link.in_flight.empty()) return false;
    end_.link.in_flight.clear();
    if (end_.link.take_waiting_frame()) channel().on_link_ready();
    return true;
  }

  // Each part has a block of its own, so that the sanitizer sees any read past it.
  static Frame take_part(WireReader& script) {
    const Bytes bytes = script.take_bytes(script.take<std::uint8_t>());
    return {bytes.begin(), bytes.end()};
  }

  void on_lifeline_record(Bytes bytes) override {
    require(bytes.size() <= halyard::sockets::kLargestLifelineRecord);
  }

  // As a socket link does it. A stream that is malformed is read no further.
  void hear_stream(Bytes bytes) {
    static halyard::sockets::Scratch scratch;
    while (!bytes.empty() && !is_stream_broken_) {
      std::size_t size = 0;
      for (const iovec& part : reader_.prepare(scratch)) {
        const std::size_t count = std::min(part.iov_len, bytes.size() - size);
        halyard::copy_bytes(part.iov_base, bytes.data() + size, count);
        size += count;
      }
      require(size != 0);
      is_stream_broken_ = !reader_.on_read(scratch, size);
      bytes = bytes.subspan(size);
    }
  }

  void hear(std::uint8_t step, WireReader& script) {
    if (step < 32) return hear_stream(take_part(script));
    Frame frame = take_part(script);
    if (step % 8 != 0) frame.insert(frame.begin(), 8, std::byte{});  // The token, already checked.
    frame.shrink_to_fit();
    if (step < 104) return channel().on_frame(frame);
    if (step < 112) return answer_chunk(step);
    channel().on_zero_copy_chunk(frame, script.take<std::uint8_t>(), &peers_chunks_.emplace_back());
  }

  void answer_chunk(std::uint8_t step) {
    if (end_.link.unseen.empty()) return;
    FakeLink::answer(*end_.link.unseen.front(), step % 4 != 0);
    end_.link.unseen.pop_front();
    end_.take_answer();
  }

  void act(unsigned what, std::uint8_t argument) {
    const halyard::MessageId id = argument % 2;
    Receive* receive = receives_.empty() ? nullptr : &receives_[argument % receives_.size()];
    const bool holds = receive != nullptr && holds_envelope(*receive);
    if (what < 3) {
      Send& send = sends_.emplace_back(id, Data(argument * 8UL), static_cast<Protocol>(what));
      send.has_timeout = argument % 16 < 8;
      send.role = argument % 4 < 2 ? protocol::kCall : 0;
      channel().start_send(argument % 8 < 4 ? send : send.shared());
    } else if (what < 5) {
      receives_.emplace_back(id, argument, what == 3 ? Goal::data : Goal::envelope).start_at(end_);
    } else if (what == 5) {
      matcher_.start(receives_.emplace_back(id, argument));
    } else if (what == 6 && holds) {
      channel().receiver().fetch(*receive->envelope, receives_.emplace_back(0, 255, Goal::fetch));
    } else if (what == 7 && holds) {
      Send& reply = sends_.emplace_back(0, Data(argument));
      reply.reply_terms = argument < 128 ? protocol::kReplyPart : argument % 2U;
      channel().start_reply(*receive->envelope, reply);
    } else if (what == 8 && holds) {
      protocol::Receiver::release(*std::exchange(receive->envelope, nullptr));
    } else if (what == 9 && receive != nullptr && receive->pending()) {
      protocol::Matcher::cancel(*receive, halyard::aborted());
    } else if (what > 9) {
      act_on_channel(what, argument);
    }
  }

  void act_on_channel(unsigned what, std::uint8_t argument) {
    if (what == 10 && argument < sends_.size() && sends_[argument].pending()) {
      channel().cancel(sends_[argument], halyard::aborted());
    } else if (what == 11 && argument >= 128) {
      channel().start_drain(waits_.emplace_back());
    } else if (what == 11) {
      waits_.emplace_back().flush(end_);
    } else if (what == 12 && argument >= 128) {
      channel().receiver().streams().start_next(argument % 4U,
                                                nexts_.emplace_back(0, 0, Goal::envelope));
    } else if (what == 12) {
      channel().start_close(waits_.emplace_back());
    } else if (what == 13) {
      stalled_ = !stalled_;
    } else if (what == 14) {
      end_landings();
    } else if (what == 15) {
      act_on_mailbox(argument);
    }
  }

  void act_on_mailbox(std::uint8_t argument) {
    const auto choice = [](unsigned bits) {
      return bits % 4 < 2 ? bits % 4 : protocol::Mailbox::kAny;
    };
    if (argument < 128) {
      matcher_.start(tagged_.emplace_back(mailbox_, choice(argument), choice(argument / 4U)));
    } else if (const std::size_t i = argument % 8; i < tagged_.size() && tagged_[i].pending()) {
      protocol::Matcher::cancel(tagged_[i], halyard::aborted());
    }
  }

  static bool holds_envelope(const Receive& receive) {
    return receive.goal == Goal::envelope && receive.envelope != nullptr;
  }

  void end_landings() {
    for (const ZeroCopyChunk* chunk : std::exchange(end_.link.landings, {})) {
      for (const auto& place : chunk->places) std::ranges::fill(place.as_span(), std::byte{1});
      channel().on_landing_ended(chunk->landing, 1);
    }
  }

  void finish() {
    end_.cut(Error::protocol_violation);
    channel().abort();
    matcher_.fail_receives(halyard::aborted());
    for (const Receive& receive : receives_) {
      require(receive.finishes == 1);
      if (holds_envelope(receive)) protocol::Receiver::release(*receive.envelope);
    }
    for (const Receive& next : nexts_) {
      require(next.finishes == 1);
      if (holds_envelope(next)) protocol::Receiver::release(*next.envelope);
    }
    for (TaggedReceive& receive : tagged_) {
      if (receive.pending()) protocol::Matcher::cancel(receive, halyard::aborted());
      require(receive.finishes == 1);
    }
    mailbox_.close();
    for (const Send& send : sends_) {
      require(send.finishes == 1);
      if (send.reply != nullptr) protocol::Receiver::release(*send.reply);
    }
    for (const Wait& wait : waits_) require(wait.finishes == 1);
    require(channel().counters().stored_bytes == 0 && !channel().receiver().pulling());
    require(matcher_.offered_chunks() == 0);
  }

  std::deque<Send> sends_;
  std::deque<Receive> receives_;
  std::deque<Receive> nexts_;
  std::deque<TaggedReceive> tagged_;
  std::deque<Wait> waits_;
  std::deque<ZeroCopyChunk> peers_chunks_;
  bool stalled_ = false;
  protocol::Matcher matcher_;
  protocol::Mailbox mailbox_{matcher_};
  End end_{matcher_, true, 1};
  halyard::sockets::RecordReader reader_{*this, end_.channel, 0};
  bool is_stream_broken_ = false;
};

// Each message goes to a rank in mid-agreement, as if from each of the others.
void read_agreement(halyard::Bytes bytes) {
  using halyard::collective::Agreement;
  constexpr int size = 5;
  const std::string_view text = halyard::ConstView{bytes}.as_string();
  const auto message = Agreement::Message::decode(text, size);
  if (!message) return;
  require(message->encode() == text);
  Agreement agreement{1, size, 2};
  agreement.contribute({});
  for (const int from : {3, 4, 0, 2, 1}) {
    for (const auto& [to, answer] : agreement.receive(from, *message))
      require(to >= 0 && to < size);
  }
}

void read_reports(WireReader in) {
  namespace diagnosis = halyard::diagnosis;
  std::string page{halyard::ConstView{in.rest()}.as_string()};
  page.resize(diagnosis::StatusPage::kSize);
  std::ignore = diagnosis::StatusPage::read(page);
  diagnosis::Sightings sightings;
  while (in.ok() && !in.rest().empty()) {
    const auto is_silent = in.take<std::uint8_t>() == 1;
    const auto bytes = halyard::ConstView{in.take_bytes(in.take<std::uint16_t>())}.as_string();
    const auto report = diagnosis::Report::decode(bytes);
    if (!report) continue;
    require(report->encode() == bytes);
    const std::string lists = list_operations(*report, 8) + list_unmatched(*report, 8);
    require(halyard::printable(lists) == lists);
    sightings[report->head.rank].report = *report;
    if (is_silent) sightings[report->head.rank].state = diagnosis::State::silent;
  }
  std::size_t grouped = 0;
  for (const auto& group : diagnose(sightings, "unseen").groups) grouped += group.ranks.size();
  require(grouped == sightings.size());
}

}  // namespace
}  // namespace test

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  test::WireReader in{halyard::ConstView{data, size}.as_span()};
  const auto target = in.take<std::uint8_t>();
  if (target == 0) {
    test::read_greeting(in.rest());
  } else if (target == 1) {
    test::make_and_read_greeting(in);
  } else if (target == 2) {
    if (const auto access = halyard::transfer::Access::decode(in.rest()))
      test::require(std::ranges::equal(access->encode(), in.rest()));
    std::ignore = halyard::transfer::Answer::decode(in.rest());
  } else if (target == 3) {
    test::read_queue(in.rest());
  } else if (target == 240) {
    test::read_stripe_pieces(in);
  } else if (target == 241) {
    test::read_routed_edge(in);
  } else if (target == 242) {
    test::read_window_message(in);
  } else if (target == 250) {
    test::read_reports(in);
  } else if (target == 253) {
    test::read_agreement(in.rest());
  } else if (target == 254) {
    test::read_extent_table(in);
  } else if (target == 255) {
    test::read_wire_up(in.rest());
  } else {
    test::Victim{}.play(in);
  }
  return 0;
}
