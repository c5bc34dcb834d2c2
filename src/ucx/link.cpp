#include "ucx/link.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "memory/cuda/allocation.hpp"
#include "memory/cuda/stream.hpp"
#include "memory/measure.hpp"
#include "ucx/compatibility.hpp"
#include "ucx/guest.hpp"

namespace halyard::ucx {
namespace {

using protocol::OutgoingFrame;

// Saying that memory is the host's spares UCX a look-up, and a crash if its CUDA hooks are absent.
constexpr ucp_request_param_t host_request(std::uint32_t more_fields) noexcept {
  ucp_request_param_t request{};
  request.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE | more_fields;
  request.memory_type = UCS_MEMORY_TYPE_HOST;
  return request;
}

// With this datatype UCX has us write a frame straight into its segment, when one is free.
// That gathers any number of pieces in one copy, and UCX never holds a pointer to them.
ucp_datatype_t frame_datatype() {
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
    operations.finish = [](void*) {};
    ucp_datatype_t created = 0;
    check(ucp_dt_create_generic(&operations, nullptr, &created), "creating a UCX datatype");
    return created;
  }();
  return datatype;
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

constinit const ucp_request_param_t Link::kAtOnce = host_request(UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL);

Link::Link(Worker& worker, Owner& owner, const std::string& peer_address, const Settings& settings)
    : worker_{&worker}, owner_{owner}, our_copy_{worker.context_} {
  ucp_ep_params_t parameters{};
  parameters.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                          UCP_EP_PARAM_FIELD_ERR_HANDLER;
  parameters.address = static_cast<const ucp_address_t*>(ConstView{peer_address}.data());
  parameters.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  parameters.err_handler.arg = this;
  parameters.err_handler.cb = [](void* self, ucp_ep_h /*endpoint*/, ucs_status_t status) {
    static_cast<Link*>(self)->note_failure(status);
  };
  check(worker.destroyed() ? UCS_ERR_CANCELED
                           : ucp_ep_create(worker.handle_, &parameters, &endpoint_),
        "creating a UCX endpoint");

  const std::vector<std::string> all_lanes = lanes_of(endpoint_);
  const std::set<std::string> lanes{all_lanes.begin(), all_lanes.end()};
  for (const std::string& lane : lanes) lanes_ += (lanes_.empty() ? "" : ", ") + lane;
  transport_ = classify(all_lanes);
  sizes_ = sizes_for(transport_, settings);
  device_obstacle_ = find_device_obstacle(*worker.context_, transport_, lanes);
  if (transport_ == Transport::tcp) {
    sending_ = tcp_never_copies(worker.path(), settings) ? Sending::from_our_copy
                                                         : Sending::copied_and_chased;
  }
}

void Link::attach(protocol::Channel& channel, std::uint64_t token) {
  channel_ = &channel;
  token_ = token;
  worker_->links_[token] = this;
}

bool Link::send(OutgoingFrame& frame) {
  auto eager = host_request(UCP_OP_ATTR_FIELD_FLAGS);
  eager.flags = UCP_AM_SEND_FLAG_EAGER;
  if (sending_ == Sending::from_our_copy) {
    const std::span<std::byte> copy = our_copy_.prepare(frame.size(), eager);
    frame.copy_out(0, copy);
    return start_send({}, copy.data(), copy.size(), eager);
  }
  auto packed = eager;
  packed.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
  packed.datatype = frame_datatype();
  const bool sent = start_send({}, &frame, 1, packed);
  if (sending_ == Sending::copied || status_ != UCS_OK) return sent;
  // UCX takes this empty message, which the peer ignores, only when the frame has wholly left.
  return start_send({}, nullptr, 0, eager) && sent;
}

// A device that has failed is left to staging, where that ends only the operation.
bool Link::can_reach(ConstView on_device) {
  return device_obstacle_.empty() && worker_ != nullptr &&
         !cuda::fault_of(cuda::allocation_at(on_device.data()).device) &&
         worker_->context_->registrations().find(on_device,
                                                 transport_ == Transport::shared_memory) != nullptr;
}

// UCX ignores the type that a request gives for device memory, but trusts a registration.
Registrations::Handle Link::describe_memory(ConstView memory, ucp_request_param_t& request) {
  if (!is_on_device(memory)) return nullptr;
  last_device_ = cuda::allocation_at(memory.data()).device;
  auto handle = worker_->context_->registrations().find(memory, false);
  if (handle == nullptr) note_failure(UCS_ERR_INVALID_ADDR);
  request.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
  request.memory_type = UCS_MEMORY_TYPE_CUDA;
  request.memh = handle.get();
  return handle;
}

bool Link::lend(Bytes head, ConstView payload) {
  auto request = host_request(UCP_OP_ATTR_FIELD_FLAGS);
  lent_ = describe_memory(payload, request);
  if (is_on_device(payload) && lent_ == nullptr) return false;
  if (lent_ != nullptr) request.flags = UCP_AM_SEND_FLAG_RNDV;
  return start_send(head, payload.data(), payload.size(), request);
}

error_code Link::device_fault() const {
  return last_device_ < 0 ? error_code{} : cuda::fault_of(last_device_);
}

bool Link::has_device_landing() const {
  return std::ranges::any_of(
      landings_, [](const Landing& landing) { return landing.registration != nullptr; });
}

bool Link::start_send(Bytes header, const void* data, std::size_t count,
                      ucp_request_param_t request) {
  request.op_attr_mask |= UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
  request.user_data = this;
  request.cb.send = [](void* handle, ucs_status_t status, void* self) {
    auto& link = *static_cast<Link*>(self);
    ucp_request_free(handle);
    --link.requests_;
    // After a failure the channel waits for `try_release`, lest it take the frame for sent.
    if (status != UCS_OK) return link.note_failure(status);
    if (link.landings_.empty()) link.last_device_ = -1;
    if (--link.sends_ == 0) link.channel_->on_link_ready();
  };
  ucs_status_ptr_t result = ucp_am_send_nbx(endpoint_, kActiveMessageId, header.data(),
                                            header.size(), data, count, &request);
  if (result == nullptr) return true;
  if (UCS_PTR_IS_ERR(result)) {
    note_failure(UCS_PTR_STATUS(result));
  } else {
    ++requests_;
    ++sends_;
  }
  return false;
}

[[gnu::noinline]] ucs_status_t Link::on_rendezvous(Bytes head, void* descriptor, std::size_t size) {
  std::vector<MutableView> places;
  protocol::Envelope* envelope = channel_->begin_landing(head, size, places);
  if (envelope == nullptr) return UCS_ERR_REJECTED;
  Landing& landing = landings_.emplace_back(Landing{.link = this, .envelope = envelope});
  for (const MutableView& place : places) landing.places.push_back({place.data(), place.size()});

  auto request = host_request(UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_CALLBACK |
                              UCP_OP_ATTR_FIELD_USER_DATA);
  request.user_data = &landing;
  request.cb.recv_am = [](void* handle, ucs_status_t status, std::size_t /*size*/, void* state) {
    auto& landed = *static_cast<Landing*>(state);
    ucp_request_free(handle);
    --landed.link->requests_;
    landed.link->on_landed(landed, status);
  };
  request.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
  const bool contiguous = places.size() == 1;
  request.datatype = contiguous ? ucp_dt_make_contig(1) : ucp_datatype_t{UCP_DATATYPE_IOV};
  if (contiguous) {
    landing.registration = describe_memory(places.front(), request);
    if (is_on_device(places.front()) && landing.registration == nullptr) return UCS_ERR_REJECTED;
    if (landing.registration != nullptr) owner_.request_service();
  }
  ++requests_;  // First, because the callback may run inside the call.
  ucs_status_ptr_t result = ucp_am_recv_data_nbx(
      worker_->handle_, descriptor, contiguous ? places.front().data() : landing.places.data(),
      contiguous ? size : places.size(), &request);
  if (!UCS_PTR_IS_PTR(result)) {
    --requests_;
    on_landed(landing, UCS_PTR_STATUS(result));
  }
  return UCS_OK;
}

void Link::on_landed(Landing& landing, ucs_status_t status) {
  landing.registration = nullptr;
  if (status != UCS_OK) return note_failure(status);
  channel_->receiver().end_landing(*landing.envelope);
  landings_.remove_if([&](const Landing& other) { return &other == &landing; });
  if (landings_.empty()) last_device_ = -1;
}

void Link::note_failure(ucs_status_t status) {
  if (status_ == UCS_OK) status_ = status;
  if (worker_ != nullptr) worker_->last_channel_ = nullptr;
  owner_.request_service();
}

void Link::on_worker_destroyed() {
  endpoint_ = nullptr;
  requests_ = 0;
  note_failure(UCS_ERR_CANCELED);
}

// UCX keeps a closed TCP endpoint's socket until the peer closes too. If that socket was still full
// at the close, UCX then uses the endpoint after freeing it. So it is first left to drain.
void Link::close() {
  if (endpoint_ == nullptr || copies_by_ipc()) return;
  if (transport_ != Transport::tcp || status_ != UCS_OK || !channel_->established()) {
    return close_by_force();
  }
  await_while_closing(ucp_ep_flush_nbx, endpoint_, 0);
}

// Never a flushing close: it hangs on a stalled peer and cannot be forced afterwards.
void Link::close_by_force() {
  await_while_closing(ucp_ep_close_nbx, std::exchange(endpoint_, nullptr), UCP_EP_CLOSE_FLAG_FORCE);
}

void Link::await_while_closing(ucs_status_ptr_t (*call)(ucp_ep_h, const ucp_request_param_t*),
                               ucp_ep_h endpoint, std::uint32_t flags) {
  ucp_request_param_t request{};
  request.op_attr_mask =
      UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
  request.flags = flags;
  request.user_data = this;
  request.cb.send = [](void* handle, ucs_status_t /*status*/, void* self) {
    auto& link = *static_cast<Link*>(self);
    ucp_request_free(handle);
    --link.requests_;
    link.owner_.request_service();
  };
  ++requests_;  // First, because the callback may run inside the call.
  ucs_status_ptr_t result = call(endpoint, &request);
  if (!UCS_PTR_IS_PTR(result)) --requests_;
}

bool Link::try_release() {
  if (copies_by_ipc()) return false;
  const bool drained = transport_ != Transport::tcp || requests_ == 0 || status_ != UCS_OK;
  if (endpoint_ != nullptr && drained) close_by_force();
  if (requests_ != 0) return false;
  lent_ = nullptr;
  std::exchange(worker_, nullptr)->detach(token_);
  channel_->on_link_ready();
  for (const Landing& landing : std::exchange(landings_, {})) {
    channel_->receiver().end_landing(*landing.envelope);
  }
  return true;
}

}  // namespace halyard::ucx
