// A key-value service: several threads on one port, errors, a stream, limits, metrics and a drain.

#include <CLI/CLI.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/thread_pool.hpp>
#include <halyard/halyard.hpp>
#include <iostream>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "child_process.hpp"
#include "run.hpp"

namespace {

namespace asio = boost::asio;
using namespace std::literals;
using halyard::CallStatus;
using halyard::Message;

constexpr halyard::MessageId kStore = 1;  // {key, value}, with an empty reply.
constexpr halyard::MessageId kLoad = 2;   // {key}, with the reply {value}.
constexpr halyard::MessageId kList = 3;   // {}, with a part for each key.
constexpr std::size_t kLargestRequest = 64 << 20;

class Store {
 public:
  asio::awaitable<void> store(Message call) {
    if (call.piece_sizes().size() != 2)
      co_return call.fail(CallStatus::invalid_argument, "send a key and a value");
    // The sizes come ahead of the payload, so each piece lands where it will stay.
    std::string key(call.piece_sizes()[0], '\0');
    auto value = std::make_shared<std::string>(call.piece_sizes()[1], '\0');
    co_await call.async_fetch({key, *value});
    locked([&] { values_[key] = std::move(value); });
    co_await call.async_reply({});
  }

  asio::awaitable<void> load(Message call) {
    std::string key(call.size(), '\0');
    co_await call.async_fetch(key);
    const Value value = locked([&] { return values_.contains(key) ? values_[key] : nullptr; });
    if (!value) co_return call.fail(CallStatus::not_found, "there is no key '" + key + "'");
    co_await call.async_reply(*value);
  }

  // Each part waits while the client is behind, and throws once the client has gone.
  asio::awaitable<void> list(Message call) {
    const auto snapshot = locked([&] { return values_; });
    for (const auto& [key, value] : snapshot) co_await call.async_reply_part(key);
    co_await call.async_reply({});
  }

 private:
  using Value = std::shared_ptr<const std::string>;  // A reply may outlast the value's replacement.

  auto locked(auto action) -> decltype(action()) {
    const std::scoped_lock lock{mutex_};
    return action();
  }

  std::mutex mutex_;
  std::map<std::string, Value> values_;
};

/// One thread of the server.
struct Shard {
  Shard(const halyard::Runtime& runtime, Store& store) : worker{runtime, thread.get_executor()} {
    handle(kStore, store, &Store::store);
    handle(kLoad, store, &Store::load);
    handle(kList, store, &Store::list);
  }

  void handle(halyard::MessageId id, Store& store,
              asio::awaitable<void> (Store::*method)(Message)) {
    worker.set_handler(id, [this, &store, method](Message call) {
      if (!call.is_call()) return;
      if (call.size() > kLargestRequest) return call.fail(CallStatus::out_of_range, "too large");
      // One client's failure is not the server's, so exceptions are dropped.
      asio::co_spawn(thread, (store.*method)(std::move(call)), asio::detached);
    });
  }

  asio::thread_pool thread{1};
  halyard::Worker worker;
  halyard::Listener listener;
};

/// Serves while `meanwhile` runs, which gets the address.
void serve(const std::string& address, unsigned threads,
           const std::function<void(std::string)>& meanwhile) {
  const halyard::Runtime runtime;
  Store store;
  std::list<Shard> shards;
  Shard& first = shards.emplace_back(runtime, store);
  first.listener = first.worker.listen(address, {.keeps_clients = true,
                                                 .on_refusal = print_refusal,
                                                 .max_pending_calls = 256,
                                                 .refuses_unserved_calls = true});
  while (shards.size() < threads) {
    Shard& shard = shards.emplace_back(runtime, store);
    shard.listener = shard.worker.listen(first.listener);
  }

  meanwhile(first.listener.address());

  for (Shard& shard : shards) shard.worker.async_drain(10s, asio::detached);
  std::map<std::string, halyard::Metrics> metrics;
  for (Shard& shard : shards) {
    shard.thread.join();
    metrics.emplace(std::to_string(metrics.size()), shard.worker.metrics());
  }
  std::cout << halyard::prometheus_text(metrics);
}

void until_interrupted(const std::string& address) {
  asio::io_context io;
  asio::signal_set signals{io, SIGINT, SIGTERM};
  signals.async_wait(asio::detached);
  std::cout << "Listening at " << address << '\n' << std::flush;
  io.run();
}

std::string text_of(Message& reply) {
  std::string text(reply.size(), '\0');
  reply.fetch(text);
  return text;
}

// With the blocking forms. The client waits for a server that is starting or restarting.
void use(const std::string& address, const std::vector<std::string>& words) {
  asio::io_context io;
  halyard::Worker worker{halyard::Runtime{}, io.get_executor()};
  halyard::Client server{worker, address};
  const halyard::SendOptions options{.timeout = 10s};
  if (words.size() == 2) {
    server.call(kStore, {words[0], words[1]}, options);
  } else if (words.size() == 1) {
    Message reply = server.call(kLoad, words[0], options);
    std::cout << text_of(reply) << '\n';
  } else {
    for (Message part = server.call(kList, {}, options); part.has_more(); part = part.next())
      std::cout << text_of(part) << '\n';
  }
}

void demonstrate(const std::string& address) {
  for (std::vector<std::string> words :
       {std::vector{"colour"s, "blue"s}, {"shape", "round"}, {"colour"}, {}}) {
    words.insert(words.begin(), {"--connect", address});
    if (!ChildProcess{words}.succeeded()) throw std::runtime_error{"a client failed"};
  }
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app{"A key-value server. With no option, it runs one and some clients."};
  std::string listen = "127.0.0.1:0";
  std::string connect;
  unsigned threads = 2;
  std::vector<std::string> words;
  auto* listens = app.add_option("--listen", listen, "Serve at HOST:PORT until interrupted");
  app.add_option("--threads", threads, "The server's threads")->check(CLI::Range(1, 1024));
  auto* connects =
      app.add_option("--connect", connect, "Use the server at HOST:PORT")->excludes(listens);
  app.add_option("words", words, "KEY VALUE to store, KEY to load, or none to list")
      ->expected(0, 2)
      ->needs(connects);
  CLI11_PARSE(app, argc, argv);
  *connects ? use(connect, words)
            : serve(listen, threads, *listens ? until_interrupted : demonstrate);
} catch (const std::exception& error) {
  std::cerr << "key_value: " << error.what() << '\n';
  return 1;
}
