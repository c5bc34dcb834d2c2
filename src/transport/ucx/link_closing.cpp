// How a link gets its endpoint, and the user's memory, back from UCX.

#include "core/log.hpp"
#include "transport/ucx/link.hpp"
#include "transport/ucx/process_hooks.hpp"

namespace halyard::ucx {
namespace {

// UCX sometimes never completes a rendezvous receive whose sender died. Destroying the UCX worker
// ends it, and that can be done soon over shared memory, where each peer has a worker of its own.
constexpr std::chrono::milliseconds kGraceOfOwnWorker{5};

// Far longer than a device takes for the largest chunk. The wait must be bounded, because UCX
// reports the copy only after it has told the peer, which may be dead.
constexpr std::chrono::seconds kLeastDeviceGrace{1};

}  // namespace

void Link::close() {
  device_timer_.stop_timer();
  worker_->touch();
  if (endpoint_ != nullptr && !copies_by_ipc()) {
    // UCX keeps a closed TCP endpoint's socket until the peer closes too. If that socket was still
    // full at the close, UCX uses the endpoint after freeing it. So it drains first, however long
    // that takes: it holds none of the user's memory.
    if (transport_ == Transport::tcp && status_ == UCS_OK && sink_->established())
      return await_while_closing(ucp_ep_flush_nbx, endpoint_, 0);
    close_by_force();
  }
  Clock::duration grace = worker_->path().is_shared_memory() ? kGraceOfOwnWorker : cancel_grace_;
  if (lands_on_device()) grace = std::max<Clock::duration>(cancel_grace_, kLeastDeviceGrace);
  grace_end_ = Clock::now() + grace;
  worker_->loop().poller().start_timer(grace_, grace);
}

void Link::on_grace_over() {
  const bool is_shared = !worker_->path().is_shared_memory();
  // Ending a shared worker would cut off the other peers, and a failed device writes no more.
  if (is_shared && lands_on_device() && device_fault()) return forget_landings();
  log(is_shared ? LogLevel::error : LogLevel::debug, "UCX did not close an endpoint over ", lanes_,
      "; ending its worker");
  release_now();
  request_pump();
}

void Link::release_now() {
  for (int patience = 1000; !try_release(); worker_->poll()) {
    if ((!copies_by_ipc() || Clock::now() >= grace_end_) && --patience == 0) worker_->destroy();
  }
}

// Always forced, because a flushing close hangs on a stalled peer and cannot be forced afterwards.
void Link::close_by_force() {
  if (status_ != UCS_OK) note_failure(status_);
  await_while_closing(ucp_ep_close_nbx, std::exchange(endpoint_, nullptr), UCP_EP_CLOSE_FLAG_FORCE);
}

void Link::await_while_closing(ucs_status_ptr_t (*call)(ucp_ep_h, const ucp_request_param_t*),
                               ucp_ep_h endpoint, std::uint32_t flags) {
  const Call scope;
  worker_->unsettle(*this);
  ucp_request_param_t request{};
  request.op_attr_mask =
      UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
  request.flags = flags;
  request.user_data = this;
  request.cb.send = [](void* handle, ucs_status_t /*status*/, void* self) {
    auto& link = *static_cast<Link*>(self);
    ucp_request_free(handle);
    --link.requests_;
    link.request_pump();
  };
  ++requests_;  // First, because the callback may run inside the call.
  ucs_status_ptr_t result = call(endpoint, &request);
  if (!UCS_PTR_IS_PTR(result)) --requests_;
}

bool Link::try_release() {
  if (worker_ == nullptr) return true;
  worker_->touch();
  if (copies_by_ipc()) return false;
  const bool drained = transport_ != Transport::tcp || requests_ == 0 || status_ != UCS_OK;
  if (endpoint_ != nullptr && drained) close_by_force();
  if (requests_ != 0) return false;
  for (const Landing& landing : landings_) {
    if (landing.unstarted != nullptr) drop(landing.unstarted);
  }
  leave_list<DeferredTask>(*this);
  grace_.stop_timer();
  const std::shared_ptr<Worker> worker = std::move(worker_);
  worker->detach(*this);
  sink_->on_link_ready();
  for (const ZeroCopySend& send : std::exchange(zero_copy_sends_, {}))
    sink_->on_zero_copy_ended(send.of_sink, false);
  forget_landings();
  landings_.clear();
  our_copy_registration_ = nullptr;
  our_copy_ = std::vector<std::byte>{};
  return true;
}

void Link::forget_landings() {
  for (Landing& landing : landings_) {
    if (void* of_sink = std::exchange(landing.of_sink, nullptr))
      sink_->on_landing_ended(of_sink, 0);
  }
}

}  // namespace halyard::ucx
