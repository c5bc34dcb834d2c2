#include "collective/job/segment_inbox.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstddef>
#include <cstring>

namespace halyard::collective {
namespace {

constexpr int kInboxFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

Descriptor new_stream_socket() {
  return {::socket(AF_UNIX, SOCK_STREAM | kInboxFlags, 0), "making a local socket"};
}

bool leads_to_own_user(const Descriptor& connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(connection.number(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == ::geteuid();
}

/// One byte, and room for one descriptor.
struct Parcel {
  Parcel() {
    message.msg_iov = &piece;
    message.msg_iovlen = 1;
    message.msg_control = control.data();
    message.msg_controllen = control.size();
  }
  Parcel(const Parcel&) = delete;
  Parcel& operator=(const Parcel&) = delete;
  ~Parcel() = default;

  char byte = 0;
  iovec piece{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{};
};

}  // namespace

// Bound with no name, it gets a fresh one of five characters that is in no file system.
SegmentInbox::SegmentInbox() : socket_{new_stream_socket()} {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  auto* any = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (::bind(socket_.number(), any, sizeof address.sun_family) != 0 ||
      ::getsockname(socket_.number(), any, &size) != 0 ||
      ::listen(socket_.number(), SOMAXCONN) != 0) {
    throw system_error{last_system_error(), "listening for a shared segment"};
  }
  std::copy_n(&address.sun_path[1], name_.size(), name_.begin());
}

void SegmentInbox::send(const Name& inbox, const SharedSegment& segment) {
  constexpr const char* action = "passing a shared segment to another rank";
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const char* end = std::copy(inbox.begin(), std::ranges::find(inbox, '\0'), &address.sun_path[1]);
  const auto size = static_cast<socklen_t>(end - reinterpret_cast<const char*>(&address));
  const Descriptor connection = new_stream_socket();
  if (::connect(connection.number(), reinterpret_cast<const sockaddr*>(&address), size) != 0)
    throw system_error{last_system_error(), action};
  if (!leads_to_own_user(connection)) throw system_error{Error::peer_lost, action};

  Parcel parcel;
  const int descriptor = segment.file().descriptor();
  cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
  header->cmsg_len = CMSG_LEN(sizeof descriptor);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  if (::sendmsg(connection.number(), &parcel.message, MSG_NOSIGNAL) != 1)
    throw system_error{last_system_error(), action};
}

SharedSegment SegmentInbox::take(const SharedSegment::Handle& handle) const {
  constexpr const char* action = "taking a shared segment from another rank";
  Descriptor connection;
  do {
    connection = {::accept4(socket_.number(), nullptr, nullptr, kInboxFlags), action};
  } while (!leads_to_own_user(connection));

  Parcel parcel;
  if (::recvmsg(connection.number(), &parcel.message, MSG_CMSG_CLOEXEC) < 0)
    throw system_error{last_system_error(), action};
  // The kernel drops a descriptor for which this process has no room.
  const cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
  if (header == nullptr || header->cmsg_type != SCM_RIGHTS)
    throw system_error{EMFILE, boost::system::system_category(), action};
  int descriptor = -1;
  std::memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
  return SharedSegment::adopt(handle, {descriptor, action});
}

}  // namespace halyard::collective
