#include "job/side_ports.hpp"

#include <sys/socket.h>

#include <array>
#include <utility>

#include "core/explained.hpp"
#include "core/text.hpp"
#include "job/hello.hpp"
#include "net/psk.hpp"
#include "net/tcp.hpp"

namespace halyard::job {
namespace {

std::uint16_t port_of(const Socket& socket) {
  return socket.is_open() ? socket.local_address().port() : 0;
}

}  // namespace

SidePorts::SidePorts(const SocketAddress& acceptor, bool has_other_hosts)
    : refusing_{Socket::bound_to(acceptor.with_port(0), SOCK_STREAM)} {
  constexpr int most_tries = 100;
  for (int tries = 1; has_other_hosts && !datagrams_.is_open(); ++tries) {
    listener_ = Socket::listening_at(acceptor.with_port(0));
    // A client is accepted only with its note, so none has to be held.
    tcp::defer_accept(listener_, std::chrono::seconds{3});
    try {
      datagrams_ = Socket::bound_to(listener_.local_address(), SOCK_DGRAM);
    } catch (const system_error& error) {
      if (error.code() != boost::system::errc::address_in_use || tries == most_tries) throw;
    }
  }
}

Ports SidePorts::ports_beside(const Socket& acceptor) const {
  return {port_of(acceptor), port_of(refusing_), port_of(listener_)};
}

void SidePorts::set_job(std::string secret, int own_rank, std::size_t ranks) {
  secret_ = std::move(secret);
  own_rank_ = own_rank;
  ranks_ = ranks;
  // Room for a burst of goodbyes either way, as far as the kernel allows.
  constexpr int room = 2 << 20;
  if (!datagrams_.is_open()) return;
  for (const int buffer : {SO_RCVBUF, SO_SNDBUF})
    ::setsockopt(datagrams_.number(), SOL_SOCKET, buffer, &room, sizeof room);
}

// A hello, the note, and a word that only the job can compute for those. A replay says nothing new.
std::string SidePorts::encode(int from, int to, std::uint32_t note) const {
  std::array<std::byte, sizeof(Hello) + sizeof note> head{};
  protocol::WireWriter out{head.data()};
  out.put_bytes(encode_hello(from, to));
  out.put(note);
  std::string text{ConstView{head}.as_string()};
  const error_code error =
      attempt([&] { text += Psk::derive(secret_, concat("note ", from, ' ', to, ' ', note)).id; });
  return error ? std::string{} : text;
}

void SidePorts::send_datagram(int rank, const Contact& for_notes, std::uint32_t note) const {
  const std::string text = encode(own_rank_, rank, note);
  for (const SocketAddress& address : for_notes.addresses) {
    ::sendto(datagrams_.number(), text.data(), text.size(), MSG_NOSIGNAL, address.data(),
             address.size());
  }
}

bool SidePorts::read_note(const Socket& socket, std::vector<Note>& notes) const {
  std::array<std::byte, sizeof(Hello) + sizeof(Note::number) + Psk::kIdSize> bytes{};
  if (::recv(socket.number(), bytes.data(), bytes.size(), 0) < 0) return false;
  const auto from = decode_hello(bytes, own_rank_, ranks_);
  const auto note = protocol::WireReader{Bytes{bytes}.subspan(sizeof(Hello))}.take<std::uint32_t>();
  if (from && same_secret(ConstView{bytes}.as_string(), encode(*from, own_rank_, note)))
    notes.push_back({*from, note});
  return true;
}

bool SidePorts::read_notes(std::vector<Note>& notes) const try {
  if (!listener_.is_open()) return true;
  const std::size_t most = ranks_ + 1024;
  for (std::size_t count = 0; count != most && read_note(datagrams_, notes);) ++count;
  for (std::size_t count = 0; count != most; ++count) {
    SocketAddress client;
    Socket socket = listener_.accept(client);
    if (!socket.is_open()) return true;
    const std::size_t before = notes.size();
    if (!read_note(socket, notes)) {
      // From here on the kernel acknowledges no data, so a note that comes late is sent again.
      ::shutdown(socket.number(), SHUT_RDWR);
      read_note(socket, notes);
    } else if (notes.size() != before && notes.back().number == kInquest) {
      notes.back().socket = std::move(socket);
    }
  }
  return false;
} catch (const system_error&) {
  return false;  // There is no descriptor to accept with.
}

}  // namespace halyard::job
