#include "transport/ucx/worker.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/thread.hpp"
#include "protocol/frame.hpp"
#include "transport/ucx/link.hpp"
#include "transport/ucx/process_hooks.hpp"
#include "transport/ucx/tcp_port.hpp"

namespace halyard::ucx {

Worker::Worker(Loop& loop, std::shared_ptr<const Context> context)
    : EventSource{loop}, context_{std::move(context)} {
  const Call call;
  const BlockedSignals blocked;  // UCX may start its thread.
  const ShieldedPorts shielded;
  std::optional<NoEmulation::Scope> scope;
  if (path().use != Path::Use::messages) scope.emplace(no_emulation_);
  ucp_worker_params_t parameters{};
  parameters.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  parameters.thread_mode = UCS_THREAD_MODE_SERIALIZED;
  check(ucp_worker_create(context_->handle(), &parameters, &handle_), "creating a UCX worker");
  try {
    set_up();
  } catch (...) {
    destroy();
    throw;
  }
}

void Worker::set_up() {
  await_event_thread();
  mask_traps(true);
  ucp_am_handler_param_t handler{};
  handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                       UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG;
  handler.id = kActiveMessageId;
  handler.flags = UCP_AM_FLAG_WHOLE_MSG;
  handler.cb = on_active_message;
  handler.arg = this;
  check(ucp_worker_set_am_recv_handler(handle_, &handler), "setting UCX's message handler");
  check(ucp_worker_get_efd(handle_, &descriptor_), "getting UCX's event descriptor");

  ucp_worker_attr_t attributes{};
  attributes.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS;
  // A worker that several peers share must not offer them shared memory.
  attributes.address_flags = path().is_shared_memory() ? 0 : UCP_WORKER_ADDRESS_FLAG_NET_ONLY;
  check(ucp_worker_query(handle_, &attributes), "getting UCX's address");
  address_ = ConstView{attributes.address, attributes.address_length}.as_string();
  ucp_worker_release_address(handle_, attributes.address);
  join_loop(descriptor_, path().is_slow_to_poll());
}

ucp_ep_h Worker::connect(const std::string& peer_address, ucp_err_handler_t on_failure) {
  const Call call;
  ucp_ep_params_t parameters{};
  parameters.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                          UCP_EP_PARAM_FIELD_ERR_HANDLER;
  parameters.address = static_cast<const ucp_address_t*>(ConstView{peer_address}.data());
  parameters.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  parameters.err_handler = on_failure;
  ucp_ep_h endpoint = nullptr;
  check(destroyed() ? UCS_ERR_CANCELED : ucp_ep_create(handle_, &parameters, &endpoint),
        "creating a UCX endpoint");
  return endpoint;
}

void Worker::mask_traps(bool masks) {
  masks_traps_ = masks;
  if (destroyed()) return;
  poll_ = masks ? progress_masked : reinterpret_cast<decltype(poll_)>(ucp_worker_progress);
  poll_argument_ = masks ? static_cast<void*>(this) : handle_;
}

unsigned Worker::progress_masked(void* self) {
  auto& worker = *static_cast<Worker*>(self);
  const QuicklyMaskedTraps masked;
  const unsigned events = ucp_worker_progress(worker.handle_);
  if (!worker.unsettled_.empty()) worker.look_for_settled_links();
  return events;
}

// Traps stay masked for a peer that never connects, since its first message may still come.
void Worker::expect_peer() {
  ++expected_peers_;
  mask_traps(true);
}

void Worker::unsettle(Link& link) {
  if (!context_->polls_without_floats() || std::ranges::count(unsettled_, &link) != 0) return;
  unsettled_.push_back(&link);
  mask_traps(true);
}

void Worker::look_for_settled_links() {
  std::erase_if(unsettled_, [&](Link* link) {
    if (!link->is_settled()) return false;
    if (!std::exchange(link->has_settled_, true) && expected_peers_ != 0) --expected_peers_;
    return true;
  });
  mask_traps(!context_->polls_without_floats() || !unsettled_.empty() || expected_peers_ != 0);
}

// A worker that cannot be armed is polled now and then, while the loop sleeps in between.
bool Worker::arm() {
  const QuicklyMaskedTraps masked;
  return raises_events_ && ucp_worker_arm(handle_) == UCS_OK;
}

void Worker::destroy() {
  if (destroyed()) return;
  leave_loop();
  const Call call;
  no_emulation_.forget();
  ucp_worker_destroy(std::exchange(handle_, nullptr));
  for (const auto& [token, link] : links_) link->on_worker_destroyed();
}

void Worker::detach(Link& link) {
  links_.erase(link.token_);
  std::erase(unsettled_, &link);
  look_for_settled_links();
  last_sink_ = nullptr;
}

Link* Worker::find_link(Bytes frame) {
  const auto found = links_.find(protocol::WireReader{frame}.take<std::uint64_t>());
  if (found == links_.end() || found->second->may_miss_frames_) return nullptr;
  last_token_ = found->first;
  last_sink_ = found->second->sink_;
  return found->second;
}

ucs_status_t Worker::on_active_message(void* self, const void* header, std::size_t header_size,
                                       void* data, std::size_t size,
                                       const ucp_am_recv_param_t* parameters) {
  auto& worker = *static_cast<Worker*>(self);
  const bool rendezvous = (parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0;
  const Bytes frame{static_cast<const std::byte*>(data), size};
  if (!rendezvous && size >= protocol::Prefix::kSize && worker.last_sink_ != nullptr &&
      protocol::WireReader{frame}.take<std::uint64_t>() == worker.last_token_) [[likely]] {
    worker.last_sink_->on_frame(frame);
    return UCS_OK;
  }
  return worker.on_any_message(ConstView{header, header_size}.as_span(), data, size, rendezvous);
}

// A frame arrives as UCX's data, except that the head of a zero-copy chunk is UCX's header.
[[gnu::noinline]] ucs_status_t Worker::on_any_message(Bytes head, void* data, std::size_t size,
                                                      bool rendezvous) {
  if (rendezvous) {
    Link* link = find_link(head);
    return link == nullptr ? UCS_ERR_REJECTED : link->on_rendezvous(head, data, size);
  }
  const Bytes body = ConstView{data, size}.as_span();
  if (const Link* link = find_link(body)) link->sink_->on_frame(body);
  return UCS_OK;
}

}  // namespace halyard::ucx
