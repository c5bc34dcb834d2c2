// Halyard's side of the calls test: a handler in the server, and coroutines in the clients.

#include <algorithm>
#include <deque>
#include <halyard/halyard.hpp>
#include <thread>

#include "follow.hpp"
#include "run.hpp"

namespace bench::calls {
namespace {

namespace asio = boost::asio;

constexpr halyard::MessageId kEcho = 1;

halyard::Runtime runtime_for(const Part& part) {
  auto settings = halyard::Settings::from_environment();
  if (part.way == kHalyardTcp) settings.shared_memory_peers = 0;
  return halyard::Runtime{settings};
}

struct Loop {
  explicit Loop(const halyard::Runtime& runtime) : worker{runtime, io.get_executor()} {}

  asio::io_context io{1};
  halyard::Worker worker;
};

/// Memory for one payload. A vector would spend time on zeroing it.
class Payload {
 public:
  explicit Payload(std::size_t size)
      : bytes_{static_cast<std::byte*>(::operator new(size))}, size_{size} {}

  [[nodiscard]] std::span<std::byte> view() const { return {bytes_.get(), size_}; }

 private:
  struct Delete {
    void operator()(std::byte* bytes) const { ::operator delete(bytes); }
  };

  std::unique_ptr<std::byte, Delete> bytes_;
  std::size_t size_;
};

// A failure needs no handling here, because it also fails the call at the client.
void echo(halyard::Message message) {
  auto call = std::make_unique<halyard::Message>(std::move(message));
  halyard::Message& request = *call;
  if (const auto stored = request.payload())
    return request.async_reply(*stored, [kept = std::move(call)](const halyard::error_code&) {});
  Payload payload{request.size()};
  const auto view = payload.view();
  request.async_fetch(view, [call = std::move(call), payload = std::move(payload),
                             view](const halyard::error_code& error) mutable {
    if (!error) call->async_reply(view, [kept = std::move(payload)](const halyard::error_code&) {});
  });
}

std::string serve_by_halyard(const Part& part) {
  static std::deque<Loop> loops;
  static std::vector<halyard::Listener> listeners;
  const halyard::Runtime runtime = runtime_for(part);
  while (loops.size() < part.threads) {
    halyard::Worker& worker = loops.emplace_back(runtime).worker;
    listeners.push_back(listeners.empty() ? worker.listen("127.0.0.1:0", {.keeps_clients = true})
                                          : worker.listen(listeners.front()));
    worker.set_handler(kEcho, echo);
  }
  for (Loop& loop : loops) std::thread{[&loop] { loop.io.run(); }}.detach();
  return listeners.front().address();
}

class HalyardClients final : public Clients {
 public:
  HalyardClients(const Part& part, std::size_t count) : loop_{runtime_for(part)} {
    while (servers_.size() < count) servers_.push_back(loop_.worker.connect(part.address));
  }

  void run(Load& load) override {
    for (std::size_t i = 1; i < load.in_flight(); ++i)
      asio::co_spawn(loop_.io, keep_calling(load), rethrow);
    ::run(loop_.io, keep_calling(load));
  }

  [[nodiscard]] std::size_t on_shared_memory() const override {
    return std::ranges::count(servers_, halyard::Transport::shared_memory,
                              &halyard::Endpoint::transport);
  }

 private:
  asio::awaitable<void> keep_calling(Load& load) {
    for (Call call; load.start(call); load.finish(call)) {
      halyard::Message reply =
          co_await servers_[call.client].async_call(kEcho, call.request, {.timeout = kDeadline});
      call.check_size(reply.size());
      if (const auto stored = reply.payload()) {
        call.check_piece(0, stored->as_span());
        continue;
      }
      const Payload payload{reply.size()};
      co_await reply.async_fetch(payload.view());
      call.check_piece(0, payload.view());
    }
  }

  Loop loop_;
  std::vector<halyard::Endpoint> servers_;
};

}  // namespace

Library halyard_library() {
  return {serve_by_halyard, [](const Part& part, std::size_t count) {
            return std::make_unique<HalyardClients>(part, count);
          }};
}

}  // namespace bench::calls
