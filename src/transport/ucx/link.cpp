#include "transport/ucx/link.hpp"

#include <algorithm>
#include <bit>
#include <halyard/memory/buffer.hpp>
#include <set>
#include <utility>

#include "core/explained.hpp"
#include "device/stream.hpp"
#include "memory/cuda/allocation.hpp"
#include "memory/measure.hpp"
#include "net/tcp.hpp"
#include "transport/ucx/compatibility.hpp"
#include "transport/ucx/process_hooks.hpp"
#include "transport/ucx/tuning.hpp"

namespace halyard::ucx {
namespace {

using protocol::OutgoingFrame;

constexpr std::chrono::milliseconds kDeviceLookInterval{250};

// Saying that memory is the host's spares UCX a look-up, and a crash if its CUDA hooks are absent.
constexpr ucp_request_param_t host_request(std::uint32_t more_fields) noexcept {
  ucp_request_param_t request{};
  request.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE | more_fields;
  request.memory_type = UCS_MEMORY_TYPE_HOST;
  return request;
}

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
  ucp_ep_params_t parameters{};
  parameters.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                          UCP_EP_PARAM_FIELD_ERR_HANDLER;
  parameters.address = static_cast<const ucp_address_t*>(ConstView{peer_address}.data());
  parameters.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  parameters.err_handler.arg = this;
  parameters.err_handler.cb = [](void* self, ucp_ep_h /*endpoint*/, ucs_status_t status) {
    static_cast<Link*>(self)->note_failure(status);
  };
  check(worker_->destroyed() ? UCS_ERR_CANCELED
                             : ucp_ep_create(worker_->handle_, &parameters, &endpoint_),
        "creating a UCX endpoint");

  const std::vector<std::string> all_lanes = lanes_of(endpoint_);
  const std::set<std::string> lanes{all_lanes.begin(), all_lanes.end()};
  for (const std::string& lane : lanes) lanes_ += (lanes_.empty() ? "" : ", ") + lane;
  transport_ = classify(all_lanes);
  worker_->raises_events_ &= raises_events(all_lanes);
  sizes_ = sizes_for(transport_, settings);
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
  const bool sent = send_packed({}, frame);
  if (sending_ == Sending::copied || status_ != UCS_OK) return sent;
  // UCX accepts this empty message, which the peer ignores, only when the whole frame has left.
  return start_send({}, nullptr, 0, eager_request()) && sent;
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
  return start_send({}, our_copy_.data(), frame.size(), request);
}

bool Link::send_packed(Bytes header, OutgoingFrame& frame) {
  auto request = eager_request();
  request.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
  request.datatype = frame_datatype();
  return start_send(header, &frame, 1, request);
}

// A failed device is left to staging, where its fault ends only the operation and not the link.
bool Link::can_reach(ConstView on_device, Use use) {
  if (!device_obstacle_.empty() || worker_ == nullptr) return false;
  const cuda::Allocation allocation = cuda::allocation_at(on_device.data());
  if (cuda::fault_of(allocation.device)) return false;
  const bool is_rdma = transport_ == Transport::rdma;
  Registrations& registrations = worker_->context_->registrations();
  if (registrations.find(on_device, is_rdma ? Use::target : use)) return true;
  // A card may refuse one allocation, as when it is too large. Without GPUDirect it refuses all.
  Buffer probe;
  if (is_rdma && !attempt([&] { probe = {MemoryKind::device, 1, Device{allocation.device}}; }) &&
      !registrations.find(probe, Use::target))
    device_obstacle_ = "no RDMA card can reach the GPU, as without nvidia-peermem or dma-buf";
  return false;
}

bool Link::may_find_device_obstacle() const {
  return !has_gone_directly_ && (transport_ == Transport::rdma || !cuda::are_all_devices_peers());
}

void Link::watch_for_staging(std::optional<StagingWatch>& watch, ConstView memory) const {
  if (is_on_device(memory) && transport_ == Transport::shared_memory) watch.emplace(memory.data());
}

void Link::note_end_of(std::optional<StagingWatch>& watch) {
  using enum StagingWatch::Sight;
  const auto sight = watch ? watch->sight() : unclear;
  has_gone_directly_ |= sight == no_copy;
  if (sight == staging) {
    has_staged_ = true;
    device_obstacle_ = "the two GPUs cannot map each other's memory";
  }
  watch.reset();
}

// Device memory needs a registration, because UCX ignores the memory type in a request. So does
// host memory on a network: UCX would crash if its own registering failed, and would return a
// failed send only when no other send uses that buffer.
bool Link::register_if_needed(ConstView memory, Registration& registration,
                              ucp_request_param_t& request) {
  const Context& context = *worker_->context_;
  if (is_on_device(memory)) {
    last_device_ = cuda::allocation_at(memory.data()).device;
    registration = context.registrations().find(memory, Use::target);
  } else {
    if (transport_ == Transport::shared_memory) return true;
    registration = register_host_memory(context.handle(), memory);
  }
  if (registration == nullptr) return false;
  request.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
  request.memh = registration.get();
  if (is_on_device(memory)) request.memory_type = UCS_MEMORY_TYPE_CUDA;
  return true;
}

bool Link::send_zero_copy(Bytes head, ConstView payload) {
  worker_->unsettle(*this);
  auto request = host_request(UCP_OP_ATTR_FIELD_FLAGS);
  if (is_on_device(payload)) request.flags = UCP_AM_SEND_FLAG_RNDV;
  if (register_if_needed(payload, zero_copy_, request)) {
    watch_for_staging(staging_of_send_, payload);
    // The receiver has named a target, so its card reaches its GPU too.
    has_gone_directly_ |= transport_ == Transport::rdma && is_on_device(payload);
    const bool sent = start_send(head, payload.data(), payload.size(), request);
    if (sent) zero_copy_ = nullptr;
    return sent;
  }
  if (is_on_device(payload)) {
    note_send_failure(UCS_ERR_INVALID_ADDR);
    return false;
  }
  unregistered_ = payload;
  unregistered_frame_.reset(0, PieceCursor{std::span<const ConstView>{&unregistered_, 1}},
                            payload.size());
  return send_packed(head, unregistered_frame_);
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

// Polls a device that a chunk lands on: UCX would blame its fault on the peer, or wait for ever.
void Link::watch_device() {
  if (!lands_on_device()) return;
  if (device_has_failed_ = device_fault().failed(); device_has_failed_) return request_pump();
  worker_->loop().poller().start_timer(device_timer_, kDeviceLookInterval);
}

// The ranks of a job write to one queue, where a half-written entry hides all later ones. UCX then
// refuses to arm.
bool Link::may_hide_frames() {
  if (transport_ != Transport::shared_memory) return false;
  worker_->touch();
  return !worker_->arm();
}

// Shared memory and a network card need no help from this process for what they have taken.
bool Link::has_unsafe_bytes(std::uint64_t unneeded) const {
  if (transport_ != Transport::tcp) return false;
  // Up to one chunk of the unneeded bytes may still be in UCX, and not in the kernel.
  return tcp::longest_send_queue(worker_->descriptor()).value_or(UINT64_MAX) >
         unneeded - std::min<std::uint64_t>(unneeded, sizes_.copied_chunk);
}

bool Link::lands_on_device() const {
  return std::ranges::any_of(landings_,
                             [](const Landing& landing) { return landing.is_on_device; });
}

bool Link::start_send(Bytes header, const void* data, std::size_t count,
                      ucp_request_param_t request) {
  request.op_attr_mask |= UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
  request.user_data = this;
  worker_->touch();
  request.cb.send = [](void* handle, ucs_status_t status, void* self) {
    auto& link = *static_cast<Link*>(self);
    ucp_request_free(handle);
    --link.requests_;
    // On failure only `try_release` tells the channel, which must not count the frame as sent.
    if (status != UCS_OK) return link.note_send_failure(status);
    link.zero_copy_ = nullptr;
    link.note_end_of(link.staging_of_send_);
    if (link.landings_.empty()) link.last_device_ = -1;
    if (--link.sends_ == 0) link.sink_->on_link_ready();
  };
  const auto send = [&] {
    return ucp_am_send_nbx(endpoint_, kActiveMessageId, header.data(), header.size(), data, count,
                           &request);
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

[[gnu::noinline]] ucs_status_t Link::on_rendezvous(Bytes head, void* descriptor, std::size_t size) {
  if (status_ != UCS_OK) {
    note_failure(status_);  // Fetching the chunk would take a send, so it is missed.
    return UCS_ERR_REJECTED;
  }
  std::vector<MutableView> places;
  void* const of_sink = sink_->begin_landing(head, size, places);
  if (of_sink == nullptr) return UCS_ERR_REJECTED;
  worker_->unsettle(*this);
  Landing& landing = landings_.emplace_back();
  landing.link = this;
  landing.of_sink = of_sink;
  ++requests_;  // First, because the callback may run inside the call.
  ucs_status_ptr_t result = start_landing(landing, descriptor, std::move(places), size);
  if (!UCS_PTR_IS_PTR(result)) {
    --requests_;
    on_landed(landing, UCS_PTR_STATUS(result));
  }
  return UCS_PTR_STATUS(result) == UCS_ERR_INVALID_ADDR ? UCS_ERR_REJECTED : UCS_OK;
}

ucs_status_ptr_t Link::start_landing(Landing& landing, void* descriptor,
                                     std::vector<MutableView> places, std::size_t size) {
  auto request = host_request(UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_CALLBACK |
                              UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
  request.user_data = &landing;
  request.cb.recv_am = [](void* handle, ucs_status_t status, std::size_t /*size*/, void* state) {
    auto& landed = *static_cast<Landing*>(state);
    ucp_request_free(handle);
    --landed.link->requests_;
    landed.link->on_landed(landed, status);
  };
  const auto receive = [&](void* into, std::size_t count, ucp_datatype_t datatype) {
    const QuicklyMaskedTraps masked;
    request.datatype = datatype;
    return ucp_am_recv_data_nbx(worker_->handle_, descriptor, into, count, &request);
  };

  if (places.size() == 1) {
    const MutableView place = places.front();
    if (register_if_needed(place, landing.registration, request)) {
      landing.is_on_device = is_on_device(place);
      watch_for_staging(landing.staging, place);
      if (landing.is_on_device && !device_timer_.timer_runs())
        worker_->loop().poller().start_timer(device_timer_, kDeviceLookInterval);
      return receive(place.data(), size, ucp_dt_make_contig(1));
    }
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is how UCX reports an error
    if (is_on_device(place)) return UCS_STATUS_PTR(UCS_ERR_INVALID_ADDR);
  }
  return receive(&landing.copied_to.emplace(std::move(places), size), 1, Places::datatype());
}

void Link::on_landed(Landing& landing, ucs_status_t status) {
  landing.registration = nullptr;
  landing.is_on_device = false;
  if (status != UCS_OK) landing.staging.reset();
  note_end_of(landing.staging);
  if (status != UCS_OK) return note_failure(status);
  if (landing.of_sink != nullptr) sink_->end_landing(landing.of_sink);
  landings_.remove_if([&](const Landing& other) { return &other == &landing; });
  if (landings_.empty()) last_device_ = -1;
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
