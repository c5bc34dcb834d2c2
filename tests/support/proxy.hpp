#pragma once

#include <array>
#include <boost/asio/ip/tcp.hpp>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "support/side.hpp"

namespace test {

/// A plain TCP proxy on loopback, with a thread of its own. It records what passes.
class Proxy {
 public:
  enum Way : std::uint8_t { kToListener, kToClient };

  /// May change bytes before they are passed on.
  using Edit = std::function<void(std::string& bytes)>;

  explicit Proxy(std::uint16_t listeners_port);
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy() { io_.stop(); }

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] std::string recorded(Way way);

  /// Applies to the next bytes that go this way.
  void edit_once(Way way, Edit edit);

 private:
  using Socket = std::shared_ptr<asio::ip::tcp::socket>;

  Task serve(std::uint16_t listeners_port);
  Task pass_on(Socket from, Socket to, Way way);

  std::mutex mutex_;
  std::array<std::string, 2> recorded_;
  std::array<Edit, 2> edits_;
  asio::io_context io_;
  asio::ip::tcp::acceptor acceptor_{io_, {asio::ip::address_v4::loopback(), 0}};
  std::string address_ = "127.0.0.1:" + std::to_string(acceptor_.local_endpoint().port());
  std::jthread thread_;
};

/// A connection to a port on loopback that is not Halyard's, and has sent `bytes`.
asio::ip::tcp::socket connect_raw(Side& side, std::uint16_t port, std::string_view bytes);

/// Runs `side` until the other end closes, and returns what it said.
std::string run_until_hung_up(Side& side, asio::ip::tcp::socket& socket);

/// The TCP ports at which this process listens.
std::vector<std::uint16_t> listening_ports();

}  // namespace test
