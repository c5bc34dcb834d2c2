#include "transport/ucx/rma.hpp"

#include <bit>
#include <utility>

#include "device/stream.hpp"
#include "memory/cuda/allocation.hpp"
#include "memory/measure.hpp"
#include "protocol/wire.hpp"
#include "transport/ucx/link.hpp"
#include "transport/ucx/process_hooks.hpp"

namespace halyard::ucx {
namespace {

// UCX unpacks a key with no regard to its length. It has a bit for each memory domain, the type of
// memory, and a counted part for each domain.
bool is_whole_key(const std::string& key) {
  protocol::WireReader in{ConstView{key}.as_span()};
  const int domains = std::popcount(in.take<std::uint64_t>());
  const bool has_known_type = in.take<std::uint8_t>() < UCS_MEMORY_TYPE_LAST;
  for (int domain = 0; domain < domains; ++domain) in.take_bytes(in.take<std::uint8_t>());
  return in.ok() && has_known_type;
}

}  // namespace

ExposedMemory::ExposedMemory(Contexts& contexts, ConstView memory, bool is_read_only)
    : context_{contexts.context_for(rma_path(Path::Use::target))} {
  if (is_on_device(memory) && !context_->device_obstacle().empty())
    throw system_error{Error::transport_failure, context_->device_obstacle()};
  registration_ = context_->registrations().expose(memory, is_read_only);
  void* key = nullptr;
  std::size_t size = 0;
  const Call call;
  check(ucp_rkey_pack(context_->handle(), registration_.get(), &key, &size), "packing a key");
  key_ = ConstView{key, size}.as_string();
  ucp_rkey_buffer_release(key);
}

std::shared_ptr<RmaEndpoint> RmaEndpoint::open(Resources& resources, std::shared_ptr<Worker> worker,
                                               const std::string& peer_address) {
  auto endpoint = std::make_shared<RmaEndpoint>(resources, std::move(worker), peer_address);
  resources.adopt(endpoint);
  return endpoint;
}

RmaEndpoint::RmaEndpoint(Resources& resources, std::shared_ptr<Worker> worker,
                         const std::string& peer_address)
    : resources_{resources},
      worker_{std::move(worker)},
      handle_{worker_->connect(peer_address, {[](void* self, ucp_ep_h, ucs_status_t) {
                                                static_cast<RmaEndpoint*>(self)->fail();
                                              },
                                              this})} {
  worker_->touch();
}

// UCX is in the middle of its own work, so the close comes later.
void RmaEndpoint::fail() {
  has_failed_ = true;
  worker_->loop().defer(*this);
}

void RmaEndpoint::close() {
  if (handle_ == nullptr) return;
  fail();
  ucp_ep* const handle = std::exchange(handle_, nullptr);
  if (worker_->destroyed()) return;
  const Call call;
  worker_->touch();
  ucp_request_param_t request{};
  request.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
  request.flags = UCP_EP_CLOSE_FLAG_FORCE;
  ucs_status_ptr_t result = ucp_ep_close_nbx(handle, &request);
  if (UCS_PTR_IS_PTR(result)) ucp_request_free(result);
}

void RmaEndpoint::run_deferred() {
  close();
  if (!accesses_.empty()) return;
  leave_list<DeferredTask>(*this);
  worker_ = nullptr;
  resources_.retire(*this);
}

// A card gives back the work of a closed queue pair within moments, even if the peer is gone.
void RmaEndpoint::destroy() {
  if (worker_ == nullptr) return;
  close();
  const Clock::time_point limit = Clock::now() + std::chrono::seconds{1};
  while (!accesses_.empty() && !worker_->destroyed())
    Clock::now() < limit ? void(worker_->poll()) : worker_->destroy();
  while (!accesses_.empty()) {
    accesses_.front().has_failed_ = true;
    accesses_.front().end();
  }
  run_deferred();
}

RmaAccess::RmaAccess(RmaEndpoint& endpoint, DeferredTask& watcher, const std::string& key,
                     std::span<const Block> blocks, bool writes)
    : endpoint_{endpoint}, watcher_{watcher} {
  const QuicklyMaskedTraps masked;
  endpoint.accesses_.push_back(*this);
  endpoint.worker_->touch();
  has_failed_ = !blocks.empty() && !prepare(key, blocks);
  for (std::size_t i = 0; i < blocks.size() && !has_failed_; ++i)
    start(blocks[i], registrations_[i], writes);
  // A put ends when its source is free, which may be before it has landed.
  if (!has_failed_ && (writes || blocks.empty())) {
    const ucp_request_param_t request = new_request();
    note_started(ucp_ep_flush_nbx(endpoint.handle_, &request));
  }
  on_request_ended(UCS_OK);
}

// UCX would crash if its own registering failed, as it does for read-only memory.
bool RmaAccess::prepare(const std::string& key, std::span<const Block> blocks) {
  const Context& context = endpoint_.worker_->context();
  for (const auto& [local, address] : blocks) {
    Registration& registration = registrations_.emplace_back();
    if (!is_on_device(local)) {
      if (local.size() < kLeastZeroCopyAccess) continue;
      registration = register_host_memory(context.handle(), local);
    } else if (context.device_obstacle().empty() &&
               !cuda::fault_of(cuda::allocation_at(local.data()).device)) {
      registration = context.registrations().find(local, protocol::Link::Use::target);
    }
    if (registration == nullptr) return false;
  }
  // A card's part is read whole, even if its count says that it is shorter.
  const std::string padded = key + std::string(UINT8_MAX, '\0');
  return is_whole_key(key) && ucp_ep_rkey_unpack(endpoint_.handle_, padded.data(), &key_) == UCS_OK;
}

void RmaAccess::start(const Block& block, const Registration& registration, bool writes) {
  const auto& [local, address] = block;
  ucp_request_param_t request = new_request();
  if (registration != nullptr) request.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
  request.memh = registration.get();
  if (is_on_device(local)) request.memory_type = UCS_MEMORY_TYPE_CUDA;
  ucp_ep* const handle = endpoint_.handle_;
  note_started(writes ? ucp_put_nbx(handle, local.data(), local.size(), address, key_, &request)
                      : ucp_get_nbx(handle, local.data(), local.size(), address, key_, &request));
}

ucp_request_param_t RmaAccess::new_request() {
  ++requests_;  // First, because the callback may run inside the call.
  auto request = host_request(UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA);
  request.user_data = this;
  request.cb.send = [](void* handle, ucs_status_t status, void* self) {
    ucp_request_free(handle);
    static_cast<RmaAccess*>(self)->on_request_ended(status);
  };
  return request;
}

void RmaAccess::note_started(ucs_status_ptr_t result) {
  if (!UCS_PTR_IS_PTR(result)) on_request_ended(UCS_PTR_STATUS(result));
}

void RmaAccess::on_request_ended(ucs_status_t status) {
  if (status != UCS_OK) endpoint_.fail();
  // UCX may report a flush as done when it has given the endpoint up.
  has_failed_ |= endpoint_.has_failed_;
  if (--requests_ == 0) end();
}

void RmaAccess::end() {
  requests_ = 0;
  const Worker& worker = *endpoint_.worker_;
  if (key_ != nullptr && !worker.destroyed()) ucp_rkey_destroy(key_);
  registrations_.clear();
  leave_list<RmaAccess>(*this);
  worker.loop().defer(watcher_);
  if (endpoint_.has_failed_) worker.loop().defer(endpoint_);
}

void RmaAccess::cut_short() {
  if (!has_ended()) endpoint_.close();
}

}  // namespace halyard::ucx
