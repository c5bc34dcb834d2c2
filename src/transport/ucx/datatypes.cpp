#include "transport/ucx/datatypes.hpp"

#include <algorithm>

#include "protocol/link.hpp"
#include "transport/ucx/process_hooks.hpp"

namespace halyard::ucx {
namespace {

ucp_datatype_t create_datatype(ucp_generic_dt_ops_t operations) {
  operations.finish = [](void*) {};
  ucp_datatype_t created = 0;
  check(ucp_dt_create_generic(&operations, nullptr, &created), "creating a UCX datatype");
  return created;
}

}  // namespace

ucp_datatype_t frame_datatype() {
  using protocol::OutgoingFrame;
  static const ucp_datatype_t datatype = [] {
    ucp_generic_dt_ops_t operations{};
    operations.start_pack = [](void*, const void* frame, std::size_t) {
      // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the const is UCX's
      return const_cast<void*>(frame);
    };
    operations.packed_size = [](void* frame) { return static_cast<OutgoingFrame*>(frame)->size(); };
    operations.pack = [](void* state, std::size_t offset, void* to, std::size_t room) {
      auto& frame = *static_cast<OutgoingFrame*>(state);
      const std::size_t size = std::min(room, frame.size() - offset);
      frame.copy_out(offset, MutableView{to, size}.as_span());
      return size;
    };
    return create_datatype(operations);
  }();
  return datatype;
}

ucp_datatype_t Places::datatype() {
  static const ucp_datatype_t datatype = [] {
    ucp_generic_dt_ops_t operations{};
    operations.start_unpack = [](void*, void* places, std::size_t) { return places; };
    operations.packed_size = [](void* places) { return static_cast<Places*>(places)->size_; };
    operations.unpack = [](void* places, std::size_t offset, const void* from, std::size_t size) {
      return static_cast<Places*>(places)->write(offset, ConstView{from, size}.as_span());
    };
    return create_datatype(operations);
  }();
  return datatype;
}

ucs_status_t Places::write(std::size_t offset, Bytes part) {
  if (offset > size_ || part.size() > size_ - offset) return UCS_ERR_MESSAGE_TRUNCATED;
  if (offset < position_offset_) {
    position_ = PieceCursor<MutableView>{pieces_};
    position_offset_ = 0;
  }
  position_.skip(offset - position_offset_);
  position_.write(part);
  position_offset_ = offset + part.size();
  return UCS_OK;
}

}  // namespace halyard::ucx
