#include "net/tls.hpp"

#include <algorithm>
#include <set>

#include "support/catch.hpp"

namespace test {
namespace {

using halyard::Tls;

/// Returns how many bytes it moved.
std::size_t pass_on(Tls& from, Tls& to) {
  const halyard::Bytes output = from.output();
  if (output.empty()) return 0;
  from.take_output(to.add_input(output.size(), [&](std::span<std::byte> room) {
    std::ranges::copy(output, room.begin());
    return output.size();
  }));
  return output.size();
}

TEST_CASE("A TLS session changes its key after four million records, and loses none") {
  const auto psk = halyard::Psk::derive("a secret that is long enough", "a test");
  Tls client{psk};
  Tls server{[&](std::string_view /*id*/) { return std::optional{psk}; }};
  halyard::error_code error;
  for (bool is_open = false; !is_open && !error;) {
    client.shake_hands(error);
    pass_on(client, server);
    is_open = server.shake_hands(error);
    pass_on(server, client);
  }

  REQUIRE_FALSE(error);

  // A key update shows as one burst that is longer than the others.
  constexpr std::uint32_t burst = 1024;
  std::set<std::size_t> lengths;
  std::uint32_t wrong = 0;
  for (std::uint32_t first = 0; first <= 1U << 22U; first += burst) {
    for (std::uint32_t sent = first; sent < first + burst; ++sent)
      wrong += client.encrypt(std::as_bytes(std::span{&sent, 1})) ? 1 : 0;
    lengths.insert(pass_on(client, server));
    for (std::uint32_t sent = first, got = 0; sent < first + burst; ++sent) {
      server.decrypt(std::as_writable_bytes(std::span{&got, 1}), error);
      wrong += got == sent ? 0 : 1;
    }
  }
  CHECK((wrong == 0 && !error && lengths.size() == 2));
}

}  // namespace
}  // namespace test
