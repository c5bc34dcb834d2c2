// Waiting for requests, and testing them.

#include <algorithm>
#include <array>
#include <boost/container/small_vector.hpp>
#include <functional>

#include "mpi/entry.hpp"
#include "mpi/request.hpp"
#include "mpi/small_receive.hpp"
#include "mpi/status.hpp"

namespace halyard::mpi {
namespace {

using collective::Until;

/// The requests of one call.
class Requests {
 public:
  /// Those that are reported will be completed, unless `handles` is constant.
  Requests(int count, MPI_Request* handles, Until until)
      : Requests{count, static_cast<const MPI_Request*>(handles), until} {
    completed_ = handles;
  }

  Requests(int count, const MPI_Request* handles, Until until)
      : handles_{array_of(handles, count, MPI_ERR_COUNT)} {
    boost::container::small_vector<collective::Started*, kUsual> operations;
    for (MPI_Request handle : handles_) {
      Request* const request = active(handle);
      if (request != nullptr) operations.push_back(&request->started);
      has_active_ |= request != nullptr || handle == sent_at_once();
      if (handle == sent_at_once() && until == Until::any_is_done) until = Until::now;
    }
    if (has_active_) {
      collective::advance(*comm_of(MPI_COMM_SELF).target, {operations.data(), operations.size()},
                          until);
    }
    unpack_freed_receives();
  }

  /// False if there are active ones, and none is done.
  bool report_any(int* index, MPI_Status* status) {
    at(index) = MPI_UNDEFINED;
    if (!has_active_) report_inactive(status);
    for (std::size_t i = 0; i < handles_.size(); ++i) {
      if (!is_done(i)) continue;
      *index = static_cast<int>(i);
      report(i, status);
      raise_first_fault();
      return true;
    }
    return !has_active_;
  }

  [[nodiscard]] bool are_all_done() const {
    return std::ranges::all_of(handles_, [](MPI_Request handle) {
      const Request* const request = active(handle);
      return request == nullptr || request->started.is_done;
    });
  }

  void report_all(MPI_Status* statuses) {
    for (std::size_t i = 0; i < handles_.size(); ++i) {
      if (!is_done(i)) report_inactive(statuses == nullptr ? nullptr : statuses + i);
      report_among(i, statuses, i);
    }
    raise_first_fault();
  }

  void report_some(int* count, int* indices, MPI_Status* statuses) {
    at(count) = has_active_ ? 0 : MPI_UNDEFINED;
    for (std::size_t i = 0; i < handles_.size(); ++i) {
      if (!is_done(i)) continue;
      (&at(indices))[*count] = static_cast<int>(i);
      report_among(i, statuses, static_cast<std::size_t>((*count)++));
    }
    raise_first_fault();
  }

 private:
  static constexpr std::size_t kUsual = 64;

  /// Null if it is not, or was sent at once. It is looked up each time, because a handle that
  /// stands twice in the array has lost its request by the second.
  static Request* active(MPI_Request handle) {
    if (handle == MPI_REQUEST_NULL || handle == sent_at_once()) return nullptr;
    Request& request = request_of(handle);
    return request.is_active ? &request : nullptr;
  }

  [[nodiscard]] bool is_done(std::size_t i) const {
    const Request* const request = active(handles_[i]);
    return request != nullptr ? request->started.is_done : handles_[i] == sent_at_once();
  }

  static void report_inactive(MPI_Status* status) {
    describe(status);
    if (status != MPI_STATUS_IGNORE) status->MPI_ERROR = MPI_SUCCESS;
  }

  /// Returns the class of its error.
  int report(std::size_t i, MPI_Status* status) {
    Request* const found = active(handles_[i]);
    if (found == nullptr) {
      if (!is_done(i)) return MPI_SUCCESS;
      describe(status);
      if (completed_ != nullptr) completed_[i] = MPI_REQUEST_NULL;
      return MPI_SUCCESS;
    }
    Request& request = *found;
    SmallReceive* const small = completed_ == nullptr ? nullptr : SmallReceive::from(request);
    if (small != nullptr && small->has_simply_succeeded()) {
      spares_.add(*small, status);
      completed_[i] = MPI_REQUEST_NULL;
      return MPI_SUCCESS;
    }
    const Fault* fault = request.settle(status);
    const int error_class = fault == nullptr ? MPI_SUCCESS : note(*fault);
    if (completed_ == nullptr) return error_class;
    request.is_active = false;
    if (!request.is_persistent) requests.take(completed_[i]);
    return error_class;
  }

  [[gnu::noinline]] int note(const Fault& fault) {
    if (!first_fault_) first_fault_.emplace(fault);
    return fault.error_class;
  }

  // The statuses get their error fields only if some request has failed.
  void report_among(std::size_t i, MPI_Status* statuses, std::size_t place) {
    const int error_class = report(i, statuses == nullptr ? nullptr : statuses + place);
    if (!first_fault_) [[likely]]
      return;
    const bool is_first = !std::exchange(first_fault_->is_in_status, true);
    if (statuses == nullptr) return;
    for (std::size_t earlier = 0; is_first && earlier < place; ++earlier)
      statuses[earlier].MPI_ERROR = MPI_SUCCESS;
    statuses[place].MPI_ERROR = error_class;
  }

  void raise_first_fault() {
    if (first_fault_) [[unlikely]]
      throw std::move(*first_fault_);
  }

  std::span<const MPI_Request> handles_;
  bool has_active_ = false;
  MPI_Request* completed_ = nullptr;
  std::optional<Fault> first_fault_;
  SmallReceive::Spares spares_;
};

/// The short cut for sends that left at once and small receives. If it fails, it has completed
/// none.
[[gnu::flatten]] bool try_small_wait(int count, MPI_Request* handles, MPI_Status* statuses) {
  constexpr int most = 256;
  if (count <= 0 || count > most || handles == nullptr) return false;
  // NOLINTBEGIN(cppcoreguidelines-pro-type-member-init): written before they are read
  std::array<SmallReceive*, most> receives;
  std::array<collective::Started*, most> operations;
  // NOLINTEND(cppcoreguidelines-pro-type-member-init)
  std::size_t pending = 0;
  for (MPI_Request handle : std::span{handles, handles + count}) {
    if (handle == sent_at_once()) continue;
    SmallReceive* const receive =
        handle == MPI_REQUEST_NULL ? nullptr : SmallReceive::from(request_of(handle));
    if (receive == nullptr) return false;
    receives[pending] = receive;
    operations[pending++] = &receive->started;
  }
  collective::advance(*comm_of(MPI_COMM_SELF).target, {operations.data(), pending},
                      Until::all_are_done);
  if (!std::all_of(receives.begin(), receives.begin() + pending,
                   std::mem_fn(&SmallReceive::has_simply_succeeded)))
    return false;
  unpack_freed_receives();
  SmallReceive::Spares spares;
  SmallReceive** next = receives.data();
  for (int i = 0; i < count; ++i) {
    MPI_Status* const status = statuses == nullptr ? nullptr : statuses + i;
    handles[i] == sent_at_once() ? describe(status) : spares.add(**next++, status);
    handles[i] = MPI_REQUEST_NULL;
  }
  return true;
}

void Waitany(int count, MPI_Request* handles, int* index, MPI_Status* status) {
  Requests{count, handles, count == 1 ? Until::all_are_done : Until::any_is_done}.report_any(
      index, status);
}

void Waitall(int count, MPI_Request* handles, MPI_Status* statuses) {
  if (try_small_wait(count, handles, statuses)) return;
  Requests{count, handles, Until::all_are_done}.report_all(statuses);
}

void Waitsome(int count, MPI_Request* handles, int* done, int* indices, MPI_Status* statuses) {
  Requests{count, handles, Until::any_is_done}.report_some(done, indices, statuses);
}

void Wait(MPI_Request* handle, MPI_Status* status) {
  int index = 0;
  if (!try_small_wait(1, handle, status)) Waitany(1, handle, &index, status);
}

void Testany(int count, auto* handles, int* index, int* flag, MPI_Status* status) {
  Requests tested{count, handles, Until::now};
  at(flag) = 1;  // Also for a request that has failed.
  put_flag(flag, tested.report_any(index, status));
}

void Testall(int count, auto* handles, int* flag, MPI_Status* statuses) {
  Requests tested{count, handles, Until::now};
  put_flag(flag, tested.are_all_done());
  if (*flag != 0) tested.report_all(statuses);
}

void Testsome(int count, auto* handles, int* done, int* indices, MPI_Status* statuses) {
  Requests{count, handles, Until::now}.report_some(done, indices, statuses);
}

void Test(auto* handle, int* flag, MPI_Status* status) {
  int index = 0;
  Testany(1, handle, &index, flag, status);
}

void Request_get_status(MPI_Request handle, int* flag, MPI_Status* status) {
  Test(&std::as_const(handle), flag, status);
}

void Request_get_status_any(auto... arguments) { Testany(arguments...); }
void Request_get_status_all(auto... arguments) { Testall(arguments...); }
void Request_get_status_some(auto... arguments) { Testsome(arguments...); }

[[noreturn]] void refuse(const Request& request, const char* reason) {
  Fault fault{MPI_ERR_REQUEST, reason};
  fault.culprit = request.comm->as_culprit();
  throw std::move(fault);
}

void Start(MPI_Request* handle) {
  if (at(handle) == sent_at_once()) fail(MPI_ERR_REQUEST, "the request is not persistent");
  Request& request = request_of(*handle);
  if (!request.is_persistent) refuse(request, "the request is not persistent");
  if (request.is_active) refuse(request, "the request is still active");
  request.start();
}

void Startall(int count, MPI_Request* handles) {
  for (MPI_Request& handle : array_of(handles, count, MPI_ERR_COUNT)) Start(&handle);
}

void Cancel(MPI_Request* handle) {
  if (at(handle) == sent_at_once()) return;
  Request& request = request_of(*handle);
  if (request.is_active) request.cancel();
}

void Request_free(MPI_Request* handle) {
  if (at(handle) == sent_at_once()) {
    *handle = MPI_REQUEST_NULL;
    return;
  }
  request_of(*handle);
  std::unique_ptr<Request> request = requests.take(*handle);
  if (!request->is_active) return;
  if (!request->started.is_done) return keep_until_done(std::move(request));
  request->settle(MPI_STATUS_IGNORE);
}

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_REQUESTS)
