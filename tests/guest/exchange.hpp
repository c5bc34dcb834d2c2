#pragma once

#include "support/side.hpp"

namespace test {

/// Sends messages from one byte to `largest` between the two ends, and checks them.
inline void exchange_all_sizes(Loopback& ends, halyard::Transport expected,
                               std::size_t largest = 1 << 20) {
  EXPECT(ends.peer.transport() == expected);
  for (std::size_t size = 1; size <= largest; size *= 16) {
    const Data sent = pattern(size);
    Data received(size);
    ends.peer.async_send_data(1, sent, must_succeed);
    ends.other.async_receive_data(1, received, must_succeed);
    ends.run();
    EXPECT(received == sent);
  }
}

}  // namespace test
