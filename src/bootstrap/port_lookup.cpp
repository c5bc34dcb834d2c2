#include "bootstrap/port_lookup.hpp"

#include <netinet/in.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "bootstrap/fields.hpp"
#include "bootstrap/stream.hpp"
#include "core/explained.hpp"

namespace halyard::bootstrap {
namespace {

// A mark (8), a nonce (8) and a port (2). An answer is no larger than its question, so it is of no
// use for a flood. The layout is the same in all versions, which then refuse each other over TCP.
constexpr std::string_view kPortQuestion = "HALYARD?";
constexpr std::string_view kPortAnswer = "HALYARD!";
constexpr std::size_t kNonceEnd = 16;
constexpr std::size_t kDatagramSize = 18;

// One byte more shows a datagram that is too long.
using PortDatagram = std::array<char, kDatagramSize + 1>;

// An answer that must leave by the question's interface is lost if the route back takes another.
// Only a link-local address needs its interface.
void forget_interface(msghdr& message) {
  cmsghdr* const header = CMSG_FIRSTHDR(&message);
  if (header == nullptr) return;
  const auto is_link_local = [](const void* ipv4) { return std::memcmp(ipv4, "\xa9\xfe", 2) == 0; };
  if (header->cmsg_level == IPPROTO_IP) {
    auto& info = *reinterpret_cast<in_pktinfo*>(CMSG_DATA(header));
    if (!is_link_local(&info.ipi_addr)) info.ipi_ifindex = 0;
    return;
  }
  auto& info = *reinterpret_cast<in6_pktinfo*>(CMSG_DATA(header));
  const in6_addr& asked = info.ipi6_addr;
  if (IN6_IS_ADDR_V4MAPPED(&asked) ? !is_link_local(&asked.s6_addr[12])
                                   : !IN6_IS_ADDR_LINKLOCAL(&asked))
    info.ipi6_ifindex = 0;
}

// On rank 0's host, the kernel may give this end the very port that rank 0 has yet to bind.
Socket socket_for_asking(const SocketAddress& address) {
  Socket socket = Socket::connecting_to(address, SOCK_DGRAM);
  if (socket.local_address().port() == address.port())
    throw system_error{ECONNREFUSED, boost::system::system_category()};
  return socket;
}

}  // namespace

PortAnnouncer::PortAnnouncer(Poller& poller, Socket socket, std::uint16_t port)
    : socket_{std::move(socket)}, port_{port}, watch_{poller, [this] { answer(); }} {
  socket_.local_address().family() == AF_INET6
      ? socket_.set_option(IPPROTO_IPV6, IPV6_RECVPKTINFO, 1)
      : socket_.set_option(IPPROTO_IP, IP_PKTINFO, 1);
  watch_.start(socket_.number(), EPOLLIN);
}

// Sending the packet info back makes the answer come from the address that was asked.
void PortAnnouncer::answer() const {
  PortDatagram bytes{};
  iovec part{bytes.data(), bytes.size()};
  sockaddr_storage sender{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(in6_pktinfo))> packet_info{};
  msghdr message{};
  message.msg_name = &sender;
  message.msg_namelen = sizeof sender;
  message.msg_iov = &part;
  message.msg_iovlen = 1;
  message.msg_control = packet_info.data();
  message.msg_controllen = packet_info.size();
  if (std::cmp_not_equal(::recvmsg(socket_.number(), &message, 0), kDatagramSize) ||
      !std::string_view{bytes.data(), kDatagramSize}.starts_with(kPortQuestion))
    return;
  std::ranges::copy(kPortAnswer, bytes.begin());
  std::ranges::copy(record_of(port_), bytes.begin() + kNonceEnd);
  part.iov_len = kDatagramSize;
  forget_interface(message);
  ::sendmsg(socket_.number(), &message, MSG_NOSIGNAL);
}

std::optional<SocketAddress> PortLookup::ask(Deadline deadline, error_code& error) {
  const std::string question = std::string{kPortQuestion} + record_of(nonce_, std::uint16_t{0});
  std::vector<pollfd> events;
  for (std::size_t index = 0; index < sockets_.size(); ++index) {
    if (const auto late = read(index, error)) return late;
    const error_code failure = attempt([&] {
      Socket& socket = sockets_[index];
      if (!socket.is_open()) socket = socket_for_asking(addresses_[index]);
      std::ignore = socket.write(ConstView{question}.as_span());  // It is asked again.
    });
    if (failure) error = failure;
    events.push_back({sockets_[index].number(), POLLIN, 0});
  }
  while (Clock::now() < deadline && wait_until_ready(events, deadline)) {
    for (std::size_t index = 0; index < sockets_.size(); ++index) {
      if (const auto found = read(index, error)) return found;
      events[index].fd = sockets_[index].number();
    }
  }
  return std::nullopt;
}

std::optional<SocketAddress> PortLookup::read(std::size_t index, error_code& error) {
  if (!sockets_[index].is_open()) return std::nullopt;
  PortDatagram bytes{};
  error_code failure;
  const std::string_view answer{
      bytes.data(), sockets_[index].read(std::as_writable_bytes(std::span{bytes}), failure)};
  if (failure) {
    error = failure;
    // Frees this end's port, which another job's rank 0 may need, until the next question.
    sockets_[index] = {};
  }
  if (answer.size() != kDatagramSize ||
      !answer.starts_with(std::string{kPortAnswer} + record_of(nonce_)))
    return std::nullopt;
  return addresses_[index].with_port(FieldReader{answer.substr(kNonceEnd)}.number<std::uint16_t>());
}

}  // namespace halyard::bootstrap
