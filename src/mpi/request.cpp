#include "mpi/request.hpp"

#include <boost/asio/error.hpp>

#include "mpi/small_receive.hpp"
#include "mpi/status.hpp"

namespace halyard::mpi {

constinit Table<MPI_Request, std::unique_ptr<Request>> requests;
constinit std::atomic<bool> has_freed_receives = false;

namespace {

using collective::Until;

struct FreedRequests {
  std::mutex mutex;
  std::vector<std::unique_ptr<Request>> active;
  std::size_t next_sweep = 0;
};

FreedRequests& freed() {
  static FreedRequests& only = *new FreedRequests;
  return only;
}

void advance_all(const std::vector<collective::Started*>& operations, Until until) {
  collective::advance(*comm_of(MPI_COMM_SELF).target, operations, until);
}

}  // namespace

void Request::start() {
  started = begin();
  activate();
  fault_.reset();
}

void Request::cancel() {
  is_cancelled_ = true;
  collective::withdraw(*comm->target, started);
}

[[gnu::noinline]] void Request::note(const Fault& fault) {
  fault_ = std::make_unique<Fault>(fault);
  fault_->culprit = comm->as_culprit();
}

[[gnu::noinline]] const Fault* Request::settle(MPI_Status* status) {
  if (!std::exchange(is_settled_, true)) {
    describe(&status_);
    const error_code& error = started.completion->error;
    if (error && is_cancelled_ &&
        (error == asio::error::operation_aborted || error == Error::peer_closed)) {
      cancelled_flag(status_) = 1;
    } else {
      try {
        finish(status_);
      } catch (const Fault& fault) {
        note(fault);
      }
    }
  }
  if (status != MPI_STATUS_IGNORE) {
    const int error = status->MPI_ERROR;
    *status = status_;
    status->MPI_ERROR = error;
  }
  return fault_.get();
}

MPI_Request issue(std::unique_ptr<Request> request, Persistent persistent) {
  Request& issued = *request;
  issued.is_persistent = persistent == Persistent::yes;
  // First, because a request that has started must not go if this fails.
  MPI_Request handle = requests.add(std::move(request));
  try {
    if (!issued.is_persistent) issued.start();
  } catch (...) {
    requests.take(handle);
    throw;
  }
  return handle;
}

void keep_until_done(std::unique_ptr<Request> request) {
  std::unique_lock lock{freed().mutex};
  if (request->remnant() == Remnant::packed_receive) has_freed_receives = true;
  freed().active.push_back(std::move(request));
  if (freed().active.size() < freed().next_sweep) return;
  lock.unlock();
  sweep_freed_requests();
}

[[gnu::noinline]] void sweep_freed_requests() {
  const std::scoped_lock lock{freed().mutex};
  auto& active = freed().active;
  std::vector<collective::Started*> operations;
  operations.reserve(active.size());
  for (const auto& request : active) operations.push_back(&request->started);
  advance_all(operations, Until::now);
  std::erase_if(active, [](const auto& request) {
    if (request->started.is_done) request->settle(MPI_STATUS_IGNORE);
    return request->started.is_done;
  });
  freed().next_sweep = 2 * active.size();
  has_freed_receives = std::ranges::any_of(
      active, [](const auto& request) { return request->remnant() == Remnant::packed_receive; });
}

void finish_last_sends() {
  std::vector<collective::Started*> sends;
  for (const auto& request : freed().active) {
    const Remnant remnant = request->remnant();
    if (remnant == Remnant::send || remnant == Remnant::small_send)
      sends.push_back(&request->started);
  }
  requests.for_each([&](const auto& request) {
    if (request->is_active && request->remnant() == Remnant::small_send)
      sends.push_back(&request->started);
  });
  advance_all(sends, Until::all_are_done);
  sweep_freed_requests();
}

void drop_requests() {
  freed().active.clear();
  has_freed_receives = false;
  SmallReceive::drop_spares();
  requests.clear();
}

}  // namespace halyard::mpi
