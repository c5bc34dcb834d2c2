#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <halyard/halyard.hpp>
#include <iostream>

namespace asio = boost::asio;
using namespace std::literals;

namespace {

asio::awaitable<void> serve(halyard::Listener listener) {
  auto client = co_await listener.async_accept();
  auto message = co_await client.async_receive(1);
  std::string text(message.size(), ' ');
  co_await message.async_fetch(text);
  std::cout << text << '\n';
}

asio::awaitable<void> greet(halyard::Worker& worker, std::string address) {
  auto server = co_await worker.async_connect(address);
  co_await server.async_send_data(1, {"hello, "sv, "world"sv});
  co_await server.async_close();
}

}  // namespace

int main() try {
  asio::io_context io;
  halyard::Worker worker{halyard::Runtime{}, io.get_executor()};
  auto listener = worker.listen("localhost:0");
  asio::co_spawn(io, greet(worker, listener.address()), asio::detached);
  asio::co_spawn(io, serve(std::move(listener)), asio::detached);
  io.run();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
