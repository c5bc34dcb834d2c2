#include "job/note_delivery.hpp"

#include <array>

#include "net/socket.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

TEST_CASE("An address that fails on one node is still dialled on another") {
  using halyard::Socket;
  const halyard::SocketAddress loopback =
      halyard::resolve({.host = "127.0.0.1"}, halyard::Lookup::numeric_only).front();
  const Socket refusing = Socket::bound_to(loopback, SOCK_STREAM);
  const Socket first_node = Socket::listening_at(loopback);
  const Socket second_node = Socket::listening_at(loopback);
  const halyard::job::Ports ports{.refusing = refusing.local_address().port()};

  // More than go at once, so that the first node's addresses are known before the last is dialled.
  std::vector<halyard::job::NoteParcel> parcels(
      100, {{{refusing.local_address(), first_node.local_address()}, ports}, "first", 0});
  parcels.push_back({{{second_node.local_address(), refusing.local_address()}, ports}, "last", 1});
  halyard::job::deliver_notes(parcels, std::chrono::seconds{60});

  halyard::SocketAddress caller;
  const Socket call = second_node.accept(caller);
  REQUIRE(call.is_open());
  std::array<std::byte, 8> note{};
  halyard::error_code error;
  const std::size_t size = call.read(note, error);
  CHECK(halyard::ConstView{note.data(), size}.as_string() == "last");
}

}  // namespace
}  // namespace test
