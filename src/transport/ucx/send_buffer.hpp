#pragma once

#include <ucp/api/ucp.h>

#include <bit>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "transport/ucx/context.hpp"

namespace halyard::ucx {

/// Memory that UCX sends from. It stays registered, or UCX would allocate a handle for each send.
class SendBuffer {
 public:
  explicit SendBuffer(std::shared_ptr<const Context> context) : context_{std::move(context)} {}

  /// Returns `size` bytes, and adds their handle to `request`. The previous send must be complete.
  std::span<std::byte> prepare(std::size_t size, ucp_request_param_t& request) {
    if (bytes_.size() < size) grow(size);
    if (handle_ != nullptr) request.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    request.memh = handle_.get();
    return std::span{bytes_}.first(size);
  }

  void release() {
    handle_ = nullptr;
    bytes_ = std::vector<std::byte>{};
  }

 private:
  void grow(std::size_t size) {
    release();
    bytes_ = std::vector<std::byte>(std::bit_ceil(size));
    handle_ = register_host_memory(context_->handle(), {bytes_.data(), bytes_.size()});
  }

  std::shared_ptr<const Context> context_;
  std::vector<std::byte> bytes_;
  Registration handle_;
};

}  // namespace halyard::ucx
