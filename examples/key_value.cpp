// A key-value server: messages of several pieces, calls, and several clients at once.

#include <CLI/CLI.hpp>
#include <halyard/halyard.hpp>
#include <iostream>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "child_process.hpp"
#include "run.hpp"

namespace {

namespace asio = boost::asio;
using namespace std::literals;

constexpr halyard::MessageId kStore = 1;  // A call of {key, value}, with an empty reply.
constexpr halyard::MessageId kLoad = 2;   // A call of {key}, with a reply of {value} or {}.
constexpr std::size_t kLargestRequest = 64 << 20;

class Server {
 public:
  explicit Server(halyard::Worker& worker) : worker_{worker} {
    handle(kStore, 2, &Server::store);
    handle(kLoad, 1, &Server::load);
  }

  /// Serves until `clients` have come and gone.
  asio::awaitable<void> serve(halyard::Listener listener, std::size_t clients) {
    for (remaining_ = clients; clients > 0; --clients) {
      halyard::Endpoint client = co_await listener.async_accept();
      // The handler holds the endpoint, which keeps the connection open.
      client.async_wait_closed([this, client](const halyard::error_code& error) {
        if (error) std::cerr << "Lost " << client.describe() << '\n';
        if (--remaining_ > 0) return;
        worker_.clear_handler(kStore);
        worker_.clear_handler(kLoad);
      });
    }
  }

  [[nodiscard]] std::size_t size() const { return values_.size(); }

 private:
  using Method = asio::awaitable<void> (Server::*)(halyard::Message);

  void handle(halyard::MessageId id, std::size_t pieces, Method method) {
    worker_.set_handler(id, [=, this](halyard::Message request) {
      // Dropping a request fails it at the client, and one client's failure is not the server's.
      if (request.piece_sizes().size() != pieces || request.size() > kLargestRequest) return;
      asio::co_spawn(worker_.get_executor(), (this->*method)(std::move(request)),
                     [](const std::exception_ptr& /*client_failed*/) {});
    });
  }

  asio::awaitable<void> store(halyard::Message request) {
    // The sizes come ahead of the payload, so each piece lands where it will stay.
    std::string key(request.piece_sizes()[0], '\0');
    auto value = std::make_shared<std::string>(request.piece_sizes()[1], '\0');
    co_await request.async_fetch({key, *value});
    values_[key] = std::move(value);
    co_await request.async_reply({});
  }

  asio::awaitable<void> load(halyard::Message request) {
    std::string key(request.size(), '\0');
    co_await request.async_fetch(key);
    if (const auto found = values_.find(key); found != values_.end()) {
      const auto value = found->second;  // Another client may replace it while it is being sent.
      co_await request.async_reply(*value);
    } else {
      co_await request.async_reply({});
    }
  }

  halyard::Worker& worker_;
  std::size_t remaining_ = 0;
  std::map<std::string, std::shared_ptr<const std::string>> values_;
};

// The clients use the blocking forms.

void store(halyard::Endpoint& server, std::string_view key, std::string_view value) {
  server.call(kStore, {key, value}, {.timeout = 10s});
}

std::optional<std::string> load(halyard::Endpoint& server, std::string_view key) {
  halyard::Message reply = server.call(kLoad, key, {.timeout = 10s});
  if (reply.piece_sizes().empty()) return std::nullopt;
  std::string value(reply.size(), '\0');
  reply.fetch(value);
  return value;
}

void exercise(halyard::Endpoint& server, const std::string& name) {
  for (const std::size_t size : {0UL, 10UL, 1000UL, 1000000UL}) {
    const std::string key = name + '/' + std::to_string(size);
    const std::string value(size, name.back());
    store(server, key, value);
    if (load(server, key) != value) throw std::runtime_error{"a wrong value for " + key};
  }
  if (load(server, "absent")) throw std::runtime_error{"a value for an absent key"};
  std::cout << name + " stored and loaded 4 values\n";
}

int demonstrate(asio::io_context& io, halyard::Worker& worker) {
  auto listener = worker.listen("127.0.0.1:0");
  std::list<ChildProcess> clients;
  for (const char* name : {"client-a", "client-b", "client-c"}) {
    clients.emplace_back(
        std::vector<std::string>{"--connect", listener.address(), "--exercise", name});
  }
  Server server{worker};
  run(io, server.serve(std::move(listener), clients.size()));
  for (ChildProcess& client : clients) {
    if (!client.succeeded()) return 1;
  }
  std::cout << "The server holds " << server.size() << " values\n";
  return 0;
}

int start(int argc, char** argv) {
  CLI::App app{"A key-value server. With no option, it runs one with three clients."};
  std::string listen;
  std::string connect;
  std::string name;
  std::string key;
  std::string value;
  auto* listens = app.add_option("--listen", listen, "Serve at HOST:PORT until interrupted");
  auto* connects =
      app.add_option("--connect", connect, "Use the server at HOST:PORT")->excludes(listens);
  auto* has_key = app.add_option("key", key, "The key to load or store")->needs(connects);
  auto* has_value = app.add_option("value", value, "The value to store");
  app.add_option("--exercise", name)->needs(connects)->excludes(has_key)->group("");
  CLI11_PARSE(app, argc, argv);

  asio::io_context io;
  halyard::Worker worker{halyard::Runtime{}, io.get_executor()};
  if (*listens) {
    auto listener = worker.listen(listen, {.on_refusal = print_refusal});
    std::cout << "Listening at " << listener.address() << '\n' << std::flush;
    Server server{worker};
    run(io, server.serve(std::move(listener), SIZE_MAX));
    return 0;
  }
  if (!*connects) return demonstrate(io, worker);
  if (name.empty() && !*has_key) throw std::runtime_error{"--connect needs a key"};

  halyard::Endpoint server = worker.connect(connect);
  if (!name.empty()) {
    exercise(server, name);
  } else if (*has_value) {
    store(server, key, value);
  } else if (const auto found = load(server, key)) {
    std::cout << *found << '\n';
  } else {
    throw std::runtime_error{"there is no key '" + key + "'"};
  }
  server.close();
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  return start(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "key_value: " << error.what() << '\n';
  return 1;
}
