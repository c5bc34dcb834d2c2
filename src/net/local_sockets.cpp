#include "net/local_sockets.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>

#include "net/address.hpp"
#include "net/same_user.hpp"

namespace halyard {
namespace {

constexpr int kLocalFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

// Bound without a name, a socket gets an unused one of five characters from the kernel.
std::string bind_to_fresh_name(const FileDescriptor& socket, const char* action) {
  sockaddr_un raw{.sun_family = AF_UNIX, .sun_path = {}};
  auto* address = reinterpret_cast<sockaddr*>(&raw);
  socklen_t size = sizeof raw;
  if (::bind(socket.number(), address, sizeof raw.sun_family) != 0 ||
      ::getsockname(socket.number(), address, &size) != 0) {
    throw system_error{last_system_error(), action};
  }
  return &raw.sun_path[1];
}

int new_datagram_socket() { return ::socket(AF_UNIX, SOCK_DGRAM | kLocalFlags, 0); }

bool send_byte(int socket, const std::string& name) {
  const SocketAddress address = SocketAddress::local(name);
  return ::sendto(socket, "", 1, MSG_NOSIGNAL, address.data(), address.size()) == 1;
}

FileDescriptor new_stream_socket() {
  return {::socket(AF_UNIX, SOCK_STREAM | kLocalFlags, 0), "making a local socket"};
}

/// A `msghdr` with one byte of data and room for one descriptor.
struct DescriptorMessage {
  DescriptorMessage() {
    header.msg_iov = &piece;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }
  DescriptorMessage(const DescriptorMessage&) = delete;
  DescriptorMessage& operator=(const DescriptorMessage&) = delete;
  ~DescriptorMessage() = default;

  char byte = 0;
  iovec piece{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

Doorbell::Doorbell()
    : socket_{new_datagram_socket(), "socket"},
      name_{bind_to_fresh_name(socket_, "naming a local socket")} {}

void Doorbell::silence() const {
  for (char byte = 0; ::recv(descriptor(), &byte, 1, 0) >= 0;) {
  }
}

void Doorbell::ring(const std::string& name) const {
  if (send_byte(descriptor(), name) || errno != EAGAIN) return;
  // Datagrams that busy receivers have not read yet fill the sender's buffer. A new socket has
  // room.
  if (const int fresh = new_datagram_socket(); fresh >= 0)
    send_byte(FileDescriptor{fresh, "socket"}.number(), name);
}

SegmentInbox::SegmentInbox() : socket_{new_stream_socket()} {
  constexpr const char* action = "listening for a shared segment";
  bind_to_fresh_name(socket_, action).copy(name_.data(), name_.size());
  if (::listen(socket_.number(), SOMAXCONN) != 0) throw system_error{last_system_error(), action};
}

void SegmentInbox::send(const Name& inbox, const SharedSegment& segment) {
  constexpr const char* action = "passing a shared segment to another rank";
  const auto address = SocketAddress::local({inbox.data(), ::strnlen(inbox.data(), inbox.size())});
  const FileDescriptor connection = new_stream_socket();
  if (::connect(connection.number(), address.data(), address.size()) != 0)
    throw system_error{last_system_error(), action};
  if (!leads_to_own_user(connection.number())) throw system_error{Error::peer_lost, action};

  DescriptorMessage message;
  const int descriptor = segment.file().descriptor();
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof descriptor);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  if (::sendmsg(connection.number(), &message.header, MSG_NOSIGNAL) != 1)
    throw system_error{last_system_error(), action};
}

SharedSegment SegmentInbox::take(const SharedSegment::Handle& handle) const {
  constexpr const char* action = "taking a shared segment from another rank";
  FileDescriptor connection;
  do {
    connection = {::accept4(socket_.number(), nullptr, nullptr, kLocalFlags), action};
  } while (!leads_to_own_user(connection.number()));

  DescriptorMessage message;
  if (::recvmsg(connection.number(), &message.header, MSG_CMSG_CLOEXEC) < 0)
    throw system_error{last_system_error(), action};
  // The kernel drops a descriptor for which this process has no room.
  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS)
    throw system_error{EMFILE, boost::system::system_category(), action};
  int descriptor = -1;
  std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
  return SharedSegment::adopt(handle, {descriptor, action});
}

}  // namespace halyard
