// The chunks that a link leaves to UCX's rendezvous, and the device memory that it can reach.

#include <algorithm>
#include <halyard/memory/buffer.hpp>
#include <utility>

#include "core/explained.hpp"
#include "device/stream.hpp"
#include "memory/cuda/allocation.hpp"
#include "memory/measure.hpp"
#include "transport/ucx/link.hpp"
#include "transport/ucx/process_hooks.hpp"

namespace halyard::ucx {
namespace {

constexpr std::chrono::milliseconds kDeviceLookInterval{250};

}  // namespace

bool Link::can_register(ConstView on_host) {
  return worker_ != nullptr &&
         register_host_memory(worker_->context_->handle(), on_host) != nullptr;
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

// Polls a device that a chunk lands on: UCX would blame its fault on the peer, or wait for ever.
void Link::watch_device() {
  if (!lands_on_device()) return;
  if (device_has_failed_ = device_fault().failed(); device_has_failed_) return request_pump();
  worker_->loop().poller().start_timer(device_timer_, kDeviceLookInterval);
}

bool Link::lands_on_device() const {
  return std::ranges::any_of(landings_,
                             [](const Landing& landing) { return landing.is_on_device; });
}

void Link::send_zero_copy(Bytes head, ConstView payload, void* send) {
  ZeroCopySend& sending = zero_copy_sends_.emplace_back();
  sending.link = this;
  sending.of_sink = send;
  sending.payload = payload;
  if (endpoint_ == nullptr) return;
  worker_->unsettle(*this);
  worker_->touch();
  auto request = host_request(UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_DATATYPE |
                              UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA);
  request.flags = UCP_AM_SEND_FLAG_RNDV;
  request.datatype = ucp_dt_make_contig(1);
  request.user_data = &sending;
  request.cb.send = [](void* handle, ucs_status_t status, void* state) {
    auto& sent = *static_cast<ZeroCopySend*>(state);
    ucp_request_free(handle);
    sent.link->on_zero_copy_sent(sent, status);
  };
  std::pair<const void*, std::size_t> data{payload.data(), payload.size()};
  if (register_if_needed(payload, sending.registration, request)) {
    watch_for_staging(sending.staging, payload);
    // The receiver has named a target, so its card reaches its GPU too.
    has_gone_directly_ |= transport_ == Transport::rdma && is_on_device(payload);
  } else if (is_on_device(payload)) {
    return note_send_failure(UCS_ERR_INVALID_ADDR);
  } else {
    sending.frame.reset(0, PieceCursor{std::span<const ConstView>{&sending.payload, 1}},
                        payload.size());
    request.datatype = frame_datatype();
    data = {&sending.frame, 1};
  }
  const QuicklyMaskedTraps masked;
  ucs_status_ptr_t result = ucp_am_send_nbx(endpoint_, kActiveMessageId, head.data(), head.size(),
                                            data.first, data.second, &request);
  // A rendezvous cannot succeed at once. After a failure, `try_release` tells the sink.
  if (!UCS_PTR_IS_PTR(result))
    return note_send_failure(result == nullptr ? UCS_ERR_UNSUPPORTED : UCS_PTR_STATUS(result));
  ++requests_;
}

void Link::on_zero_copy_sent(ZeroCopySend& send, ucs_status_t status) {
  --requests_;
  send.registration = nullptr;
  if (status != UCS_OK && status != UCS_ERR_REJECTED) return note_send_failure(status);
  if (status == UCS_OK) note_end_of(send.staging);
  void* const of_sink = send.of_sink;
  zero_copy_sends_.erase(std::ranges::find_if(
      zero_copy_sends_, [&](const ZeroCopySend& other) { return &other == &send; }));
  if (landings_.empty() && zero_copy_sends_.empty()) last_device_ = -1;
  sink_->on_zero_copy_ended(of_sink, status == UCS_OK);
}

[[gnu::noinline]] ucs_status_t Link::on_rendezvous(Bytes head, void* descriptor, std::size_t size) {
  if (status_ != UCS_OK) {
    note_failure(status_);  // Fetching the chunk would take a send, so it is missed.
    return UCS_ERR_REJECTED;
  }
  return sink_->on_zero_copy_chunk(head, size, descriptor) ? UCS_INPROGRESS : UCS_ERR_REJECTED;
}

void Link::drop(void* chunk) {
  if (worker_ == nullptr || worker_->destroyed()) return;
  worker_->touch();
  const QuicklyMaskedTraps masked;
  ucp_am_data_release(worker_->handle_, chunk);
}

void Link::land(void* chunk, std::span<const MutableView> places, void* landing) {
  Landing& started = landings_.emplace_back();
  started.link = this;
  started.of_sink = landing;
  for (const MutableView& place : places) started.size += place.size();
  if (status_ != UCS_OK) {
    started.unstarted = chunk;
    return;
  }
  worker_->unsettle(*this);
  worker_->touch();
  ++requests_;  // First, because the callback may run inside the call.
  is_starting_landing_ = true;
  ucs_status_ptr_t result = start_landing(started, chunk, places);
  if (!UCS_PTR_IS_PTR(result)) on_landed(started, UCS_PTR_STATUS(result));
  is_starting_landing_ = false;
}

ucs_status_ptr_t Link::start_landing(Landing& landing, void* descriptor,
                                     std::span<const MutableView> places) {
  auto request = host_request(UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_CALLBACK |
                              UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
  request.user_data = &landing;
  request.cb.recv_am = [](void* handle, ucs_status_t status, std::size_t /*size*/, void* state) {
    auto& landed = *static_cast<Landing*>(state);
    ucp_request_free(handle);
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
      return receive(place.data(), place.size(), ucp_dt_make_contig(1));
    }
    if (is_on_device(place)) {
      landing.unstarted = descriptor;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it is how UCX reports an error
      return UCS_STATUS_PTR(UCS_ERR_INVALID_ADDR);
    }
  }
  return receive(
      &landing.copied_to.emplace(std::vector(places.begin(), places.end()), landing.size), 1,
      Places::datatype());
}

void Link::on_landed(Landing& landing, ucs_status_t status) {
  --requests_;
  landing.registration = nullptr;
  landing.is_on_device = false;
  if (status != UCS_OK) landing.staging.reset();
  note_end_of(landing.staging);
  if (status != UCS_OK) return note_failure(status);
  landing.has_landed = true;
  is_starting_landing_ ? worker_->loop().defer(*this) : report_landings();
}

// The sink may start other landings meanwhile.
void Link::report_landings() {
  for (;;) {
    const auto found = std::ranges::find_if(landings_, &Landing::has_landed);
    if (found == landings_.end()) break;
    void* const of_sink = found->of_sink;
    const std::size_t size = found->size;
    landings_.erase(found);
    if (of_sink != nullptr) sink_->on_landing_ended(of_sink, size);
  }
  if (landings_.empty() && zero_copy_sends_.empty()) last_device_ = -1;
}

}  // namespace halyard::ucx
