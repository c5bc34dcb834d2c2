#include "transport/queue/bypass.hpp"

#include <utility>

#include "core/explained.hpp"

namespace halyard::queues {

const std::string& Bypass::open() {
  if (const Open open = std::exchange(open_, nullptr)) {
    const error_code error = attempt([&] { link_ = open(); });
    if (link_ != nullptr) link_->attach(owner_, *this, token_);
    if (error) obstacle_ = error.message();
  }
  return link_ != nullptr ? link_->device_obstacle() : obstacle_;
}

bool Bypass::on_zero_copy_chunk(Bytes head, std::uint64_t size, void* chunk) {
  constexpr int most_polls = 65536;  // More than a full queue takes.
  for (int polls = 0; polls < most_polls && read_queue_() != 0; ++polls) {
  }
  return sink_.on_zero_copy_chunk(head, size, chunk);
}

}  // namespace halyard::queues
