#include "collective/copy_run.hpp"

#include "collective/on_device/device_buffers.hpp"

namespace halyard::collective {

void CopyRun::start(const Stage& stage, const CollectiveHeader& /*header*/) {
  device_ = stage.call->device;
  left_ = stage.copies == nullptr ? std::span<const Copy>{} : *stage.copies;
  blocks_done_ = 0;
}

Advance CopyRun::advance(std::size_t& bytes) {
  const Advance if_busy = left_.empty() ? Advance::waiting : Advance::moved;
  while (!left_.empty()) {
    if (bytes >= kBytesPerAdvance) {
      loop_.defer(driver_);
      return Advance::moved;
    }
    const Copy& copy = left_.front();
    std::byte* const to = copy.to + (blocks_done_ * copy.to_stride);
    const std::byte* const from = copy.from + (blocks_done_ * copy.from_stride);
    if (device_ != nullptr) {
      device_->copy(to, from, copy.bytes);
    } else {
      copy_bytes(to, from, copy.bytes);
    }
    bytes += copy.bytes;
    if (++blocks_done_ < copy.blocks) continue;
    blocks_done_ = 0;
    left_ = left_.subspan(1);
  }
  return device_ == nullptr || device_->is_idle() ? Advance::done : if_busy;
}

}  // namespace halyard::collective
