#include "mpi/messages/request.hpp"

#include <algorithm>
#include <boost/asio/error.hpp>

#include "communicator/own_messages.hpp"
#include "mpi/messages/status.hpp"

namespace halyard::mpi {

constinit RequestTable requests;
constinit std::atomic<bool> has_freed_receives = false;

namespace {

constinit communicator::OwnMessages own_messages;

struct FreedRequests {
  std::mutex mutex;
  std::vector<std::unique_ptr<Request>> active;
  std::size_t next_sweep = 0;
};

FreedRequests& freed() {
  static FreedRequests& only = *new FreedRequests;
  return only;
}

// Ignores the error, because the program has freed the request.
void settle_freed(Request& request) try {
  request.settle(MPI_STATUS_IGNORE);
} catch (const Fault&) {  // NOLINT(bugprone-empty-catch)
}

bool may_need_unpacking(const Request& request) {
  const FinalizePolicy policy = request.finalize_policy();
  return policy == FinalizePolicy::packed_receive || policy == FinalizePolicy::exchange;
}

bool has_send(const Request& request) {
  const FinalizePolicy policy = request.finalize_policy();
  return policy == FinalizePolicy::send || policy == FinalizePolicy::small_send ||
         policy == FinalizePolicy::exchange;
}

std::unique_ptr<Request> remove_locked(Request& request) {
  Comm& comm = *request.comm;
  if (--comm.requests == 0 && comm.kept_for_requests != nullptr) [[unlikely]]
    request.keep(std::move(comm.kept_for_requests));
  return requests.take_locked(*request.slot);
}

}  // namespace

struct Request::Extras {
  std::shared_ptr<Comm> comm;
  bool is_cancelled = false;
  /// The outcome, once the request has been settled.
  std::optional<MPI_Status> status;
  std::optional<Fault> fault;
};

[[gnu::noinline]] void Request::DeleteExtras::operator()(Extras* extras) const { delete extras; }

Request::Extras& Request::extras() {
  if (extras_ == nullptr) extras_.reset(new Extras);
  return *extras_;
}

[[gnu::noinline]] void Request::keep(std::shared_ptr<Comm> share) {
  extras().comm = std::move(share);
}

[[gnu::noinline]] void Request::forget_outcome() {
  extras_ = nullptr;
  native->done = false;
  native->pending = nullptr;
  native->error = {};
}

void Request::on_free() { free_request(*this); }

void Request::cancel() {
  extras().is_cancelled = true;
  detail::cancel_if_unmatched(*comm->target, *native);
}

[[gnu::noinline]] void Request::settle_for_later(MPI_Status* status) {
  Extras& outcome = extras();
  if (!outcome.status) {
    describe(&outcome.status.emplace());
    const error_code& error = native->error;
    if (outcome.is_cancelled &&
        (error == asio::error::operation_aborted || error == Error::peer_closed)) {
      cancelled_flag(*outcome.status) = 1;
    } else {
      try {
        finish(&*outcome.status);
      } catch (const Fault& fault) {
        outcome.fault = fault;
      }
    }
  }
  if (status != MPI_STATUS_IGNORE) {
    outcome.status->MPI_ERROR = status->MPI_ERROR;
    *status = *outcome.status;
  }
  if (outcome.fault) throw Fault{*outcome.fault};
}

void delete_requests(std::span<Request* const> spent) {
  {
    const std::scoped_lock lock{requests.mutex()};
    for (Request* request : spent) std::ignore = remove_locked(*request).release();
  }
  for (const Request* request : spent) delete request;
}

void keep_for_requests(const std::shared_ptr<Comm>& comm) {
  const std::scoped_lock lock{requests.mutex()};
  if (comm->requests != 0) comm->kept_for_requests = comm;
}

[[gnu::noinline]] void free_request(Request& request) {
  request.keep(request.comm->shared_from_this());
  std::unique_lock table_lock{requests.mutex()};
  std::unique_ptr<Request> kept = remove_locked(request);
  table_lock.unlock();
  if (!request.is_active) return;
  if (request.native->test()) return settle_freed(request);

  std::unique_lock lock{freed().mutex};
  if (may_need_unpacking(request)) has_freed_receives = true;
  freed().active.push_back(std::move(kept));
  if (freed().active.size() < freed().next_sweep) return;
  lock.unlock();
  sweep_freed_requests();
}

[[gnu::noinline]] void sweep_freed_requests() {
  const std::scoped_lock lock{freed().mutex};
  auto& active = freed().active;
  detail::poll(worker());
  std::erase_if(active, [](const auto& request) {
    if (!request->native->test()) return false;
    settle_freed(*request);
    return true;
  });
  freed().next_sweep = 2 * active.size();
  has_freed_receives =
      std::ranges::any_of(active, [](const auto& request) { return may_need_unpacking(*request); });
}

[[gnu::noinline]] bool catch_up_with_own_messages() {
  if (!own_messages.catch_up(worker())) return false;
  unpack_freed_receives();
  return true;
}

void finish_freed_requests(const std::function<bool(const Request&)>& is_awaited) {
  // They leave the list first, so that no other thread's sweep deletes one during the wait.
  std::vector<std::unique_ptr<Request>> awaited;
  std::unique_lock lock{freed().mutex};
  for (auto& request : freed().active) {
    if (is_awaited(*request)) awaited.push_back(std::move(request));
  }
  std::erase(freed().active, nullptr);
  lock.unlock();
  for (const auto& request : awaited) {
    while (!wait_for(worker(), *request->native))
      detail::cancel_if_unmatched(worker(), *request->native);
    settle_freed(*request);
  }
}

void finish_freed_sends_of(const Session* session) {
  finish_freed_requests([&](const Request& request) {
    return request.comm->session.get() == session && has_send(request);
  });
  unpack_freed_receives();
}

void finish_last_sends() {
  finish_buffered_sends();
  finish_freed_requests(has_send);
  std::vector<detail::Request*> sends;
  requests.for_each([&](const auto& request) {
    if (request->is_active && request->finalize_policy() == FinalizePolicy::small_send)
      sends.push_back(request->native);
  });
  while (detail::wait_all(worker(), sends))
    std::erase_if(sends, [](const detail::Request* send) { return send->test(); });
  sweep_freed_requests();
}

void drop_requests() {
  drop_send_buffers();
  own_messages = {};
  freed().active.clear();
  has_freed_receives = false;
  requests.for_each([](const auto& request) { delete_requests(std::array{request.get()}); });
}

}  // namespace halyard::mpi
