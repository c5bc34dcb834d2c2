#include "support/proxy.hpp"

#include <algorithm>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>

namespace test {

using asio::ip::tcp;

Proxy::Proxy(std::uint16_t listeners_port) {
  asio::co_spawn(io_, serve(listeners_port), asio::detached);
  thread_ = std::jthread{[this] { io_.run(); }};
}

std::string Proxy::recorded(Way way) {
  const std::scoped_lock lock{mutex_};
  return recorded_.at(way);
}

void Proxy::edit_once(Way way, Edit edit) {
  const std::scoped_lock lock{mutex_};
  edits_.at(way) = std::move(edit);
}

Task Proxy::serve(std::uint16_t listeners_port) {
  const tcp::endpoint target{asio::ip::address_v4::loopback(), listeners_port};
  for (;;) {
    const auto client = std::make_shared<tcp::socket>(io_);
    co_await acceptor_.async_accept(*client, asio::use_awaitable);
    const auto listener = std::make_shared<tcp::socket>(io_);
    listener->connect(target);
    for (const Socket& socket : {client, listener}) socket->set_option(tcp::no_delay{true});
    asio::co_spawn(io_, pass_on(client, listener, kToListener), asio::detached);
    asio::co_spawn(io_, pass_on(listener, client, kToClient), asio::detached);
  }
}

Task Proxy::pass_on(Socket from, Socket to, Way way) {
  error_code error;
  auto token = asio::redirect_error(asio::use_awaitable, error);
  for (std::string bytes; !error;) {
    bytes.resize(65536);
    const std::size_t size = co_await from->async_read_some(asio::buffer(bytes), token);
    if (error) break;
    bytes.resize(size);
    {
      const std::scoped_lock lock{mutex_};
      recorded_.at(way) += bytes;
      if (const Edit edit = std::exchange(edits_.at(way), nullptr)) edit(bytes);
    }
    co_await asio::async_write(*to, asio::buffer(bytes), token);
  }
  ::shutdown(to->native_handle(), SHUT_WR);
}

tcp::socket connect_raw(Side& side, std::uint16_t port, std::string_view bytes) {
  tcp::socket socket{side.io};
  socket.connect({asio::ip::address_v4::loopback(), port});
  asio::write(socket, asio::buffer(bytes));
  return socket;
}

std::string run_until_hung_up(Side& side, tcp::socket& socket) {
  std::string said;
  asio::async_read(socket, asio::dynamic_buffer(said), [](error_code, std::size_t) {});
  side.run();
  return said;
}

std::vector<std::uint16_t> listening_ports() {
  std::vector<std::uint16_t> ports;
  for (int descriptor = 0; descriptor < 1024; ++descriptor) {
    int listens = 0;
    socklen_t size = sizeof listens;
    tcp::endpoint address;
    auto address_size = static_cast<socklen_t>(address.capacity());
    if (::getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) == 0 && listens != 0 &&
        ::getsockname(descriptor, address.data(), &address_size) == 0 &&
        address.data()->sa_family != AF_UNIX) {
      ports.push_back(address.port());
    }
  }
  // A port may have several descriptors.
  std::ranges::sort(ports);
  ports.erase(std::ranges::unique(ports).begin(), ports.end());
  return ports;
}

}  // namespace test
