#include "transport/ucx/link.hpp"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "device/stream.hpp"
#include "net/tcp.hpp"
#include "transport/ucx/compatibility.hpp"
#include "transport/ucx/process_hooks.hpp"
#include "transport/ucx/tuning.hpp"

namespace halyard::ucx {
namespace {

using protocol::OutgoingFrame;

constexpr ucp_request_param_t eager_request() noexcept {
  auto request = host_request(UCP_OP_ATTR_FIELD_FLAGS);
  request.flags = UCP_AM_SEND_FLAG_EAGER;
  return request;
}

std::string find_device_obstacle(const Context& context, Transport transport,
                                 const std::set<std::string>& lanes) {
  if (transport == Transport::tcp) return "TCP cannot reach it";
  if (!context.device_obstacle().empty() || transport == Transport::rdma) {
    return context.device_obstacle();
  }
  const bool has_ipc = std::ranges::any_of(
      lanes, [](const std::string& lane) { return lane.starts_with("cuda_ipc/"); });
  return has_ipc ? "" : "UCX has no CUDA IPC to this peer";
}

}  // namespace

constinit const ucp_request_param_t Link::kInlineRequest =
    host_request(UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL);

Link::Link(std::shared_ptr<Worker> worker, const std::string& peer_address,
           const Settings& settings)
    : worker_{std::move(worker)}, cancel_grace_{settings.cancel_grace} {
  const Call call;
  const auto on_failure = [](void* self, ucp_ep_h /*endpoint*/, ucs_status_t status) {
    static_cast<Link*>(self)->note_failure(status);
  };
  endpoint_ = worker_->connect(peer_address, {on_failure, this});
  const std::vector<std::string> all_lanes = lanes_of(endpoint_);
  const std::set<std::string> lanes{all_lanes.begin(), all_lanes.end()};
  for (const std::string& lane : lanes) lanes_ += (lanes_.empty() ? "" : ", ") + lane;
  transport_ = classify(all_lanes);
  worker_->raises_events_ &= raises_events(all_lanes);
  sizes_ = sizes_for(transport_, settings);
  sizes_.closing_stops_reads = closing_stops_reads(all_lanes);
  sizes_.reads_alone = has_reliable_connections(lanes_);
  device_obstacle_ = find_device_obstacle(*worker_->context_, transport_, lanes);
  if (transport_ == Transport::tcp) {
    sending_ = tcp_never_copies(worker_->path(), settings) ? Sending::from_our_copy
                                                           : Sending::copied_and_chased;
  }
}

void Link::attach(Owner& owner, protocol::FrameSink& sink, std::uint64_t token) {
  owner_ = &owner;
  sink_ = &sink;
  token_ = token;
  worker_->links_[token] = this;
  worker_->unsettle(*this);
  worker_->touch();
}

bool Link::try_send(Bytes frame) {
  if (sending_ != Sending::copied) return false;
  worker_->touch();
  // The flag turns anything that would need a UCX request into a refusal.
  return ucp_am_send_nbx(endpoint_, kActiveMessageId, nullptr, 0, frame.data(), frame.size(),
                         &kInlineRequest) == nullptr;
}

bool Link::send(OutgoingFrame& frame) {
  if (sending_ == Sending::from_our_copy) return send_from_our_copy(frame);
  auto request = eager_request();
  request.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
  request.datatype = frame_datatype();
  const bool sent = start_send(&frame, 1, request);
  if (sending_ == Sending::copied || status_ != UCS_OK) return sent;
  // UCX accepts this empty message, which the peer ignores, only when the whole frame has left.
  return start_send(nullptr, 0, eager_request()) && sent;
}

bool Link::send_from_our_copy(OutgoingFrame& frame) {
  if (our_copy_.size() < frame.size()) {
    our_copy_registration_ = nullptr;
    our_copy_ = std::vector<std::byte>(std::bit_ceil(frame.size()));
    our_copy_registration_ = register_host_memory(worker_->context_->handle(), our_copy_);
  }
  frame.copy_out(0, std::span{our_copy_}.first(frame.size()));
  auto request = eager_request();
  if (our_copy_registration_ != nullptr) request.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
  request.memh = our_copy_registration_.get();
  return start_send(our_copy_.data(), frame.size(), request);
}

unsigned Link::poll() {
  const unsigned events = worker_ == nullptr ? 0 : worker_->poll();
  if (events != 0) worker_->touch();
  return events;
}

const char* Link::failure() const {
  if (status_ != UCS_OK) return ucs_status_string(status_);
  return device_has_failed_ ? "a device has failed" : nullptr;
}

error_code Link::device_fault() const {
  return last_device_ < 0 ? error_code{} : cuda::fault_of(last_device_);
}

// Shared memory and a network card need no help from this process for what they have taken.
bool Link::has_unsafe_bytes(std::uint64_t unneeded) const {
  if (transport_ != Transport::tcp) return false;
  // Up to one chunk of the unneeded bytes may still be in UCX, and not in the kernel.
  return tcp::longest_send_queue(worker_->descriptor()).value_or(UINT64_MAX) >
         unneeded - std::min<std::uint64_t>(unneeded, sizes_.copied_chunk);
}

bool Link::start_send(const void* data, std::size_t count, ucp_request_param_t request) {
  request.op_attr_mask |= UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
  request.user_data = this;
  worker_->touch();
  request.cb.send = [](void* handle, ucs_status_t status, void* self) {
    auto& link = *static_cast<Link*>(self);
    ucp_request_free(handle);
    --link.requests_;
    // On failure only `try_release` tells the channel, which must not count the frame as sent.
    if (status != UCS_OK) return link.note_send_failure(status);
    if (--link.sends_ == 0) link.sink_->on_link_ready();
  };
  const auto send = [&] {
    return ucp_am_send_nbx(endpoint_, kActiveMessageId, nullptr, 0, data, count, &request);
  };
  const auto send_masked = [&] {
    const QuicklyMaskedTraps masked;
    return send();
  };
  ucs_status_ptr_t result = worker_->masks_traps_ ? send_masked() : send();
  if (result == nullptr) return true;
  if (UCS_PTR_IS_ERR(result)) {
    note_send_failure(UCS_PTR_STATUS(result));
  } else {
    ++requests_;
    ++sends_;
  }
  return false;
}

bool Link::is_settled() const {
  return sink_->established() && requests_ == 0 && status_ == UCS_OK;
}

// A failed send does not stop receiving. UCX reports a failure of the endpoint separately.
void Link::note_send_failure(ucs_status_t status) {
  if (status_ == UCS_OK) status_ = status;
  if (worker_ != nullptr) worker_->unsettle(*this);
  request_pump();
}

// For a failed endpoint UCX drops the frames that it has to reassemble, but still delivers the
// others. Taking those would leave gaps between messages.
void Link::note_failure(ucs_status_t status) {
  may_miss_frames_ = true;
  if (worker_ != nullptr) worker_->last_sink_ = nullptr;
  note_send_failure(status);
}

void Link::on_worker_destroyed() {
  endpoint_ = nullptr;
  requests_ = 0;
  note_failure(UCS_ERR_CANCELED);
}

}  // namespace halyard::ucx
