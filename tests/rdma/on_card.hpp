#pragma once

#include <algorithm>

#include "rdma/card.hpp"
#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {

struct OnTheCard {
  OnTheCard() = default;
  OnTheCard(const OnTheCard&) = delete;
  OnTheCard& operator=(const OnTheCard&) = delete;
  ~OnTheCard() { CHECK(card.has_sent(1)); }

  CardCounter card;
};

inline halyard::Settings rdma_settings() {
  halyard::Settings settings;
  settings.shared_memory_peers = 0;
  settings.connect_timeout = 120s;
  return settings;
}

/// Two workers that this thread polls in turns. One that it does not poll stands for a process that
/// computes.
struct TwoWorkers : OnTheCard {
  TwoWorkers() { connect(); }

  void connect() {
    near.peer = far.peer = {};
    listener.async_accept([this](const error_code& error, halyard::Endpoint peer) {
      must_succeed(error);
      far.peer = std::move(peer);
    });
    near.worker.async_connect(listener.address(),
                              [this](const error_code& error, halyard::Endpoint peer) {
                                must_succeed(error);
                                near.peer = std::move(peer);
                              });
    run_both_until([&] { return near.peer && far.peer; });
    REQUIRE(near.peer.transport() == halyard::Transport::rdma);
  }

  /// Polls these sides, which may be none.
  static void run_until(std::initializer_list<Side*> sides, const std::function<bool()>& holds) {
    for (const auto limit = std::chrono::steady_clock::now() + 100s; !holds();) {
      if (std::chrono::steady_clock::now() > limit) FAIL("it hangs");
      for (Side* side : sides) side->run_for(1ms);
    }
  }

  void run_both_until(const std::function<bool()>& holds) { run_until({&near, &far}, holds); }

  /// Starts an operation with the handler, and polls both until it ends.
  template <class Start>
  error_code with_both(Start start) {
    Outcome outcome;
    start(outcome.handler());
    run_both_until([&] { return outcome.calls != 0; });
    return outcome.error;
  }

  /// The least of three tries, because UCX's own late messages may add to any one of them.
  static std::uint64_t fewest_messages(const std::function<void(std::size_t)>& action) {
    std::uint64_t fewest = UINT64_MAX;
    for (std::size_t round = 0; round < 3; ++round) {
      const CardCounter counter;
      action(round);
      fewest = std::min(fewest, counter.messages());
    }
    return fewest;
  }

  Side near{rdma_settings()};
  Side far{rdma_settings()};
  halyard::Listener listener = far.worker.listen("127.0.0.1:0");
};

}  // namespace test
