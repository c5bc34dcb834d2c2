// Halyard as a user would write it: coroutines on a plain io_context::run().

#include <halyard/halyard.hpp>
#include <stdexcept>

#include "contender.hpp"
#include "run.hpp"

namespace bench {
namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;

constexpr halyard::MessageId kData = 1;
constexpr halyard::MessageId kSignal = 2;

void throw_if(const halyard::error_code& error) {
  if (error) throw halyard::system_error{error};
}

class HalyardContender final : public Contender {
 public:
  HalyardContender(Peer& peer, const halyard::Settings& settings, halyard::Transport transport)
      : leads_{peer.role() == Role::leader},
        worker_{halyard::Runtime{settings}, io_.get_executor()} {
    if (leads_) {
      auto listener = worker_.listen("127.0.0.1:0");
      peer.send(listener.address());
      endpoint_ = listener.accept({.timeout = 60s});
    } else {
      endpoint_ = worker_.connect(peer.receive());
    }
    if (endpoint_.transport() != transport) {
      throw std::runtime_error{"connected to " + endpoint_.describe() + "; --tcp measures TCP"};
    }
  }

  Clock::duration run(const Block& block, halyard::MutableView messages) override {
    ::run(io_, timed(block, messages));
    return elapsed_;
  }

  [[nodiscard]] std::string describe() const override {
    const halyard::DevicePath path = endpoint_.device_path();
    std::string text = "Halyard over " + std::string{to_string(endpoint_.transport())};
    if (path != halyard::DevicePath::staged) text += " and CUDA IPC";
    if (path == halyard::DevicePath::unknown) text += " if the GPUs allow it";
    return text;
  }

 private:
  using Task = asio::awaitable<void>;

  Task timed(Block block, halyard::MutableView messages) {
    co_await endpoint_.async_send_data(kSignal, {});
    co_await endpoint_.async_receive_data(kSignal, {});
    const auto start = Clock::now();
    co_await part_in(block, messages);
    elapsed_ = Clock::now() - start;
  }

  Task part_in(const Block& block, halyard::MutableView messages) {
    if (block.test == Test::latency) {
      return leads_ ? ping(block.steps, messages) : pong(block, messages);
    }
    if (block.test == Test::rate_awaited) {
      return leads_ ? send_each(block.steps, messages) : receive_each(block.steps, messages);
    }
    return leads_ ? send_windows(block, messages) : receive_windows(block, messages);
  }

  Task ping(std::size_t steps, halyard::MutableView message) {
    for (std::size_t step = 0; step < steps; ++step) {
      co_await endpoint_.async_send_data(kData, message);
      co_await endpoint_.async_receive_data(kData, message);
    }
  }

  Task pong(Block block, halyard::MutableView message) {
    for (std::size_t step = 0; step < block.steps; ++step) {
      co_await endpoint_.async_receive_data(kData, message);
      if (block.counts()) set_counter(message, counter_of(message) + 1);
      co_await endpoint_.async_send_data(kData, message);
    }
  }

  Task send_each(std::size_t steps, halyard::MutableView message) {
    for (std::size_t step = 1; step <= steps; ++step) {
      set_counter(message, step);
      co_await endpoint_.async_send_data(kData, message);
    }
    co_await endpoint_.async_receive_data(kSignal, {});
  }

  Task receive_each(std::size_t steps, halyard::MutableView message) {
    for (std::size_t step = 1; step <= steps; ++step) {
      co_await endpoint_.async_receive_data(kData, message);
      if (counter_of(message) != step) throw std::runtime_error{"a message came out of order"};
    }
    co_await endpoint_.async_send_data(kSignal, {});
  }

  Task send_windows(Block block, halyard::MutableView messages) {
    for (std::size_t step = 1; step <= block.steps; ++step) {
      if (block.counts()) set_counter(messages, step);
      for (std::size_t at = 0; at < messages.size(); at += block.bytes) {
        endpoint_.async_send_data(kData, messages.subview(at, block.bytes), throw_if);
      }
      co_await endpoint_.async_receive_data(kSignal, {});
    }
  }

  Task receive_windows(Block block, halyard::MutableView messages) {
    for (std::size_t step = 0; step < block.steps; ++step) {
      for (std::size_t at = 0; at + block.bytes < messages.size(); at += block.bytes) {
        endpoint_.async_receive_data(kData, messages.subview(at, block.bytes),
                                     [](const auto& error, const auto&) { throw_if(error); });
      }
      // Payloads are pulled in order, so the last is the last to land.
      co_await endpoint_.async_receive_data(kData, messages.subview(messages.size() - block.bytes));
      co_await endpoint_.async_send_data(kSignal, {});
    }
  }

  bool leads_;
  asio::io_context io_;
  halyard::Worker worker_;
  halyard::Endpoint endpoint_;
  Clock::duration elapsed_{};
};

}  // namespace

std::unique_ptr<Contender> make_halyard_contender(Peer& peer, const halyard::Settings& settings,
                                                  halyard::Transport transport) {
  return std::make_unique<HalyardContender>(peer, settings, transport);
}

}  // namespace bench
