#include "transport/queue/bypass.hpp"

#include <utility>

#include "core/explained.hpp"

namespace halyard::queues {

std::string Bypass::listen(BypassEnd& own) {
  const MakePort make_port = std::exchange(make_port_, nullptr);
  if (!make_port) return {};
  if (const error_code error = attempt([&] { port_ = make_port(); })) return error.message();
  if (!decltype(own.address)::fits(port_.address)) return "UCX's address is too long";
  own.address.publish(port_.address);
  return port_.obstacle;
}

std::string Bypass::open(BypassEnd& own, const BypassEnd& peers) {
  if (link_ != nullptr) return link_->device_obstacle();
  const std::string peer_address = peers.address.read();
  if (peer_address.empty()) return {};
  if (std::string obstacle = listen(own); !obstacle.empty()) return obstacle;
  if (const error_code error = attempt([&] { link_ = port_.connect(peer_address); }))
    return error.message();
  port_ = {};
  link_->attach(owner_, *this, token_);
  return link_->device_obstacle();
}

bool Bypass::on_zero_copy_chunk(Bytes head, std::uint64_t size, void* chunk) {
  constexpr int most_polls = 65536;  // More than a full queue takes.
  for (int polls = 0; polls < most_polls && read_queue_() != 0; ++polls) {
  }
  return sink_.on_zero_copy_chunk(head, size, chunk);
}

}  // namespace halyard::queues
