#pragma once

#include <ucp/api/ucp.h>

#include <bit>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "ucx/context.hpp"

namespace halyard::ucx {

/// Memory that UCX sends from. Without a lasting handle, UCX would allocate one for each send.
class SendBuffer {
 public:
  explicit SendBuffer(std::shared_ptr<const Context> context) : context_{std::move(context)} {}
  SendBuffer(const SendBuffer&) = delete;
  SendBuffer& operator=(const SendBuffer&) = delete;
  ~SendBuffer() { unmap(); }

  /// Gives `size` bytes, and makes `request` name them. UCX must be done with the last ones.
  std::span<std::byte> prepare(std::size_t size, ucp_request_param_t& request) {
    if (bytes_.size() < size) grow(size);
    if (handle_ != nullptr) request.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    request.memh = handle_;
    return std::span{bytes_}.first(size);
  }

 private:
  void grow(std::size_t size) {
    unmap();
    bytes_ = std::vector<std::byte>(std::bit_ceil(size));
    ucp_mem_map_params_t parameters{};
    parameters.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                            UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
    parameters.address = bytes_.data();
    parameters.length = bytes_.size();
    parameters.memory_type = UCS_MEMORY_TYPE_HOST;
    if (ucp_mem_map(context_->handle(), &parameters, &handle_) != UCS_OK) handle_ = nullptr;
  }

  void unmap() {
    if (handle_ != nullptr) ucp_mem_unmap(context_->handle(), std::exchange(handle_, nullptr));
  }

  std::shared_ptr<const Context> context_;
  std::vector<std::byte> bytes_;
  ucp_mem_h handle_ = nullptr;
};

}  // namespace halyard::ucx
