#pragma once

#include <boost/asio/bind_cancellation_slot.hpp>

#include "support/job.hpp"

// Rank 0 cancels a large operation while rank 1, which has begun its side of it, computes.
namespace test {

enum class Cancelled : std::uint8_t { send, receive, sendrecv, broadcast };

inline void cancel_beside_a_stopped_rank(Rank& me, halyard::MemoryKind kind) {
  constexpr std::size_t size = 6'000'000;  // More than the 512 segments that RC sends unasked.
  const auto what = static_cast<Cancelled>(me.argument);
  const bool sends = (me.rank == 0) != (what == Cancelled::receive);
  halyard::Buffer buffer{kind, size};
  halyard::copy(buffer, pattern(size, me.rank));
  const halyard::Endpoint other = me.world.connect(1 - me.rank);
  halyard::Communicator pair = me.world.dup();
  Outcome outcome;
  asio::cancellation_signal signal;
  const auto handler = [&] {
    return asio::bind_cancellation_slot(signal.slot(), outcome.handler());
  };
  int small = 0;

  me.parent.tell();
  me.run_until_told(me.parent);
  const std::uint64_t sent_before = other.counters().bytes_sent;
  if (what == Cancelled::broadcast) {
    pair.async_broadcast(buffer, 0, handler());
  } else if (what == Cancelled::sendrecv && sends) {
    pair.async_sendrecv(buffer, 1, 1, small, 1, 2, handler());
  } else if (sends) {
    pair.async_send(buffer, 1 - me.rank, 1, handler());
  } else {
    pair.async_receive(buffer, 1 - me.rank, 1, handler());
  }
  // The ranks take turns, so each waits here with the other's next frame unread.
  me.run_for(300ms);
  me.parent.tell();
  me.parent.hear();
  if (me.rank == 0) {
    me.run_for(300ms);
    while (sends && other.counters().bytes_sent < sent_before + 1000) me.run_for(10ms);
    EXPECT(outcome.calls == 0);
    signal.emit(asio::cancellation_type::terminal);
  }
  while (outcome.calls == 0) me.run_for(10ms);

  const auto contents = [&] {
    Data data(size);
    halyard::copy(data, buffer);
    return data;
  };
  const Data next_message(8, 7);
  if (me.rank == 0) {
    EXPECT(outcome.is(asio::error::operation_aborted));
    buffer = {kind, size};
    me.parent.tell();
    if (!sends) pair.receive(buffer, 1, 1);
    EXPECT(sends || contents() == pattern(size, 1));
    if (sends && what != Cancelled::broadcast) pair.send(next_message, 1, 1);
  } else if (what == Cancelled::broadcast) {
    EXPECT(outcome.is(Error::collective_cancelled));
  } else if (sends) {
    EXPECT(outcome.is({}));
  } else if (outcome.is(Error::withdrawn)) {
    EXPECT(pair.receive(buffer, 0, 1).size == next_message.size());
  } else {
    // The withdrawal came before any payload, so the receive took the next message and no more.
    Data expected = pattern(size, 1);
    std::ranges::copy(next_message, expected.begin());
    EXPECT(outcome.is({}) && contents() == expected);
  }
  small = 1;
  me.world.allreduce(small, halyard::sum);
  EXPECT(small == 2);
}

/// The parent's part.
inline bool take_turns(Job& job) {
  job.hear_all();
  for (const int rank : {0, 1, 0}) {
    job[rank].tell();
    job[rank].hear();
  }
  job[1].tell();
  return job.succeeded();
}

}  // namespace test
