#include "job/side_ports.hpp"

#include <linux/sock_diag.h>
#include <sys/socket.h>

#include <array>
#include <utility>

#include "core/explained.hpp"
#include "core/text.hpp"
#include "job/hello.hpp"
#include "net/psk.hpp"

namespace halyard::job {
namespace {

std::uint16_t port_of(const Socket& socket) {
  return socket.is_open() ? socket.local_address().port() : 0;
}

}  // namespace

SidePorts::SidePorts(const SocketAddress& acceptor, bool has_other_hosts)
    : refusing_{Socket::bound_to(acceptor.with_port(0), SOCK_STREAM)},
      notes_{has_other_hosts ? Socket::bound_to(acceptor.with_port(0), SOCK_DGRAM) : Socket{}} {}

Ports SidePorts::ports_beside(const Socket& acceptor) const {
  return {port_of(acceptor), port_of(refusing_), port_of(notes_)};
}

void SidePorts::set_job(std::string secret, int own_rank, std::size_t ranks) {
  secret_ = std::move(secret);
  own_rank_ = own_rank;
  ranks_ = ranks;
  // Room for a burst of goodbyes either way, as far as the kernel allows.
  constexpr int room = 2 << 20;
  if (!notes_.is_open()) return;
  for (const int buffer : {SO_RCVBUF, SO_SNDBUF})
    ::setsockopt(descriptor(), SOL_SOCKET, buffer, &room, sizeof room);
}

// A hello, the note, and a word that only the job can compute for those. A replay says nothing new.
std::string SidePorts::datagram(int from, int to, std::uint32_t note) const {
  std::array<std::byte, sizeof(Hello) + sizeof note> head{};
  protocol::WireWriter out{head.data()};
  out.put_bytes(encode_hello(from, to));
  out.put(note);
  std::string text{ConstView{head}.as_string()};
  const error_code error =
      attempt([&] { text += Psk::derive(secret_, concat("note ", from, ' ', to, ' ', note)).id; });
  return error ? std::string{} : text;
}

void SidePorts::send_note(int rank, const Contact& contact, std::uint32_t note) const {
  if (!notes_.is_open() || contact.ports.notes == 0) return;
  const std::string text = datagram(own_rank_, rank, note);
  for (const SocketAddress& acceptor : contact.addresses) {
    const SocketAddress address = acceptor.with_port(contact.ports.notes);
    ::sendto(descriptor(), text.data(), text.size(), MSG_NOSIGNAL, address.data(), address.size());
  }
}

std::vector<SidePorts::Note> SidePorts::read_notes() {
  std::vector<Note> notes;
  std::array<std::byte, sizeof(Hello) + sizeof(Note::number) + Psk::kIdSize> bytes{};
  for (std::size_t left = ranks_ + 1024; left != 0; --left) {
    if (::recv(descriptor(), bytes.data(), bytes.size(), 0) < 0) break;
    const auto from = decode_hello(bytes, own_rank_, ranks_);
    const auto note =
        protocol::WireReader{Bytes{bytes}.subspan(sizeof(Hello))}.take<std::uint32_t>();
    if (from && same_secret(ConstView{bytes}.as_string(), datagram(*from, own_rank_, note)))
      notes.push_back({*from, note});
  }
  has_heard_ = has_heard_ || !notes.empty();
  return notes;
}

bool SidePorts::is_dependable() const {
  std::array<std::uint32_t, SK_MEMINFO_VARS> counts{};
  socklen_t size = sizeof counts;
  return has_heard_ &&
         ::getsockopt(descriptor(), SOL_SOCKET, SO_MEMINFO, counts.data(), &size) == 0 &&
         counts[SK_MEMINFO_DROPS] == 0;
}

}  // namespace halyard::job
