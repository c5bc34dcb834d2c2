// Waiting for MPI requests, and testing them.

#include <algorithm>
#include <boost/container/small_vector.hpp>

#include "mpi/entry.hpp"
#include "mpi/messages/request.hpp"
#include "mpi/messages/status.hpp"

namespace halyard::mpi {
namespace {

enum class Until : std::uint8_t { now, any_is_done, all_are_done };

[[gnu::noinline]] Fault* blame(const Fault& fault, const Comm& comm) {
  auto* copy = new Fault{fault};
  if (!copy->culprit) copy->culprit = comm.as_culprit();
  return copy;
}

[[gnu::noinline]] Fault* blame_interruption(const Comm& comm) {
  return blame(interruption_in(comm, MPIX_ERR_PROC_FAILED_PENDING), comm);
}

[[gnu::cold, gnu::noinline]] bool is_among(std::span<detail::Request* const> sorted,
                                           const Request* request) {
  return request != nullptr && std::ranges::binary_search(sorted, request->native);
}

/// The requests of one wait or test. Reporting one also completes it, unless `Handle` is const or a
/// rank's failure has only interrupted it.
template <class Handle, std::size_t kExtent>
class Requests {
  static constexpr bool kCompletes = !std::is_const_v<Handle>;

 public:
  /// Polls or waits, as `until` says. `scratch` and `natives` need room for each handle.
  Requests(std::span<Handle, kExtent> handles, Request** scratch, detail::Request** natives,
           Until until)
      : handles_{handles}, active_{scratch} {
    std::size_t count = 0;
    bool is_any_sent = false;
    for (std::size_t i = 0; i < handles_.size(); ++i) {
      active_[i] = nullptr;
      if (handles_[i] == sent_at_once()) {
        is_any_sent = true;
      } else if (Request* const request = find_active(handles_[i])) {
        active_[i] = request;
        natives[count++] = request->native;
      }
    }
    has_active_ = is_any_sent || count != 0;
    if (count == 0 && is_any_sent && until == Until::all_are_done) {
      detail::wait_for_none(worker());
    } else if (has_active_) {
      setback_ = advance({natives, count},
                         is_any_sent && until == Until::any_is_done ? Until::now : until);
    }
    unpack_freed_receives();
  }

  Requests(const Requests&) = delete;
  Requests& operator=(const Requests&) = delete;
  ~Requests() {
    if (spent_ != 0) delete_requests({active_, spent_});
  }

  /// Request `i` must be done or interrupted.
  void report_one(std::size_t i, MPI_Status* status) {
    report(i, status);
    raise_first_fault();
  }

  /// False if some requests are active, and none is done.
  bool report_any(int* index, MPI_Status* status) {
    at(index) = MPI_UNDEFINED;
    if (!has_active_) report_inactive(status);
    for (std::size_t i = 0; i < handles_.size(); ++i) {
      if (!is_done(i)) continue;
      *index = static_cast<int>(i);
      report_done(i, status);
      raise_first_fault();
      return true;
    }
    return !has_active_;
  }

  /// Throws for the first request that is interrupted, if any.
  void report_interrupted(int* index, MPI_Status* status) {
    for (std::size_t i = 0; has_interrupted() && i < handles_.size(); ++i) {
      if (!is_interrupted(active_[i])) continue;
      *index = static_cast<int>(i);
      report_one(i, status);
    }
  }

  [[nodiscard]] bool has_interrupted() const { return !setback_.interrupted.empty(); }

  [[nodiscard]] bool has_setback() const { return static_cast<bool>(setback_); }

  [[nodiscard]] bool are_all_done() const {
    return std::all_of(active_, active_ + handles_.size(), [](const Request* request) {
      return request == nullptr || request->native->test();
    });
  }

  /// Like `are_all_done`, for a test: it does not say no only because a message to this rank itself
  /// needs more polls.
  [[nodiscard]] bool test_all() const { return are_all_done() || (catch_up() && are_all_done()); }

  /// True if more requests may be done now.
  [[nodiscard]] bool catch_up() const { return !has_setback() && catch_up_with_own_messages(); }

  /// All requests must be done, unless there is a setback.
  void report_all(MPI_Status* statuses) {
    if (has_setback()) [[unlikely]]
      return report_after_setback(statuses);
    // The same loop twice: in the first, the compiler drops all that concerns statuses.
    if (statuses == nullptr) {
      for (std::size_t i = 0; i < handles_.size(); ++i) report_done(i, nullptr);
    } else {
      for (std::size_t i = 0; i < handles_.size(); ++i) report_among(i, statuses, i);
    }
    if (first_fault_) first_fault_->is_in_status = true;
    raise_first_fault();
  }

  void report_some(int* count, int* indices, MPI_Status* statuses) {
    at(count) = has_active_ ? 0 : MPI_UNDEFINED;
    std::ignore = test_all();
    for (std::size_t i = 0; i < handles_.size(); ++i) {
      const bool was_reported =
          active_[i] != nullptr && active_[i]->is_persistent && !active_[i]->is_active;
      if (was_reported || (!is_done(i) && !is_interrupted(active_[i]))) continue;
      (&at(indices))[*count] = static_cast<int>(i);
      report_among(i, statuses, static_cast<std::size_t>((*count)++));
    }
    raise_first_fault();
  }

 private:
  /// Null for a null handle or an inactive request.
  static Request* find_active(MPI_Request handle) {
    if (handle == MPI_REQUEST_NULL) return nullptr;
    Request& request = request_of(handle);
    return request.is_active ? &request : nullptr;
  }

  static detail::Setback advance(std::span<detail::Request*> natives, Until until) {
    if (until == Until::now) return detail::test(worker(), natives);
    return until == Until::any_is_done ? detail::wait_any(worker(), natives)
                                       : detail::wait_all(worker(), natives);
  }

  [[nodiscard]] bool is_done(std::size_t i) const {
    return active_[i] != nullptr ? active_[i]->native->test() : handles_[i] == sent_at_once();
  }

  [[nodiscard]] bool is_interrupted(const Request* request) const {
    return has_interrupted() && is_among(setback_.interrupted, request);
  }

  // The unfinished requests stay active, since they may wait for ranks that now will not come.
  void report_after_setback(MPI_Status* statuses) {
    for (std::size_t i = 0; i < handles_.size(); ++i) {
      MPI_Status* const status = statuses == nullptr ? nullptr : statuses + i;
      const bool goes_on = active_[i] != nullptr && !is_done(i) && !is_interrupted(active_[i]);
      const int error_class = goes_on ? MPI_ERR_PENDING : report(i, status);
      if (status != nullptr) status->MPI_ERROR = error_class;
    }
    if (first_fault_) first_fault_->is_in_status = true;
    raise_first_fault();
  }

  static void report_inactive(MPI_Status* status) {
    describe(status);
    if (status != MPI_STATUS_IGNORE) status->MPI_ERROR = MPI_SUCCESS;
  }

  /// Reports request `i`, and returns its error class.
  int report(std::size_t i, MPI_Status* status) {
    if (!is_interrupted(active_[i])) [[likely]]
      return report_done(i, status);
    describe(status);
    if (!first_fault_) first_fault_.reset(blame_interruption(*active_[i]->comm));
    return MPIX_ERR_PROC_FAILED_PENDING;
  }

  int report_done(std::size_t i, MPI_Status* status) {
    Request* const request = active_[i];
    if (handles_[i] == sent_at_once()) {
      describe(status);
      if constexpr (kCompletes) handles_[i] = MPI_REQUEST_NULL;
      return MPI_SUCCESS;
    }
    if (request == nullptr || !request->is_active) [[unlikely]] {
      // A request that is listed twice comes here, and is refused unless it is persistent.
      if (request != nullptr) request_of(handles_[i]);
      report_inactive(status);
      return MPI_SUCCESS;
    }
    if constexpr (kCompletes) complete(*request, handles_[i]);
    try {
      describe(status);
      kCompletes ? request->settle(status) : request->inspect(status);
      return MPI_SUCCESS;
    } catch (const Fault& fault) {
      if (!first_fault_) first_fault_.reset(blame(fault, *request->comm));
      return fault.error_class;
    }
  }

  // Reports go through `active_` in order, so its start can collect the requests to delete.
  void complete(Request& request, MPI_Request& handle) {
    request.is_active = false;
    if (request.is_persistent) return;
    handle = MPI_REQUEST_NULL;
    active_[spent_++] = &request;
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

  std::span<Handle, kExtent> handles_;
  Request** active_;
  detail::Setback setback_;
  std::size_t spent_ = 0;
  bool has_active_ = false;
  std::unique_ptr<Fault> first_fault_;
};

template <class Handle, class Report>
[[gnu::flatten]] void with_requests(int count, Handle* handles, Until until, Report report) {
  constexpr std::size_t usual = 256;
  const std::span all = array_of(handles, count, MPI_ERR_COUNT);
  using boost::container::default_init;
  boost::container::small_vector<Request*, usual> scratch(all.size(), default_init);
  boost::container::small_vector<detail::Request*, usual> natives(all.size(), default_init);
  report(Requests{all, scratch.data(), natives.data(), until});
}

template <class Handle, class Report>
[[gnu::flatten]] void with_request(Handle* handle, Until until, Report report) {
  Request* scratch = nullptr;
  detail::Request* natives = nullptr;
  report(Requests{std::span<Handle, 1>{&at(handle), 1}, &scratch, &natives, until});
}

void Waitany(int count, MPI_Request* handles, int* index, MPI_Status* status) {
  with_requests(count, handles, Until::any_is_done, [&](auto&& all) {
    if (!all.report_any(index, status)) all.report_interrupted(index, status);
  });
}

void Waitall(int count, MPI_Request* handles, MPI_Status* statuses) {
  with_requests(count, handles, Until::all_are_done, [&](auto&& all) { all.report_all(statuses); });
}

void Waitsome(int count, MPI_Request* handles, int* done, int* indices, MPI_Status* statuses) {
  with_requests(count, handles, Until::any_is_done,
                [&](auto&& all) { all.report_some(done, indices, statuses); });
}

void Wait(MPI_Request* handle, MPI_Status* status) {
  with_request(handle, Until::all_are_done, [&](auto&& one) { one.report_one(0, status); });
}

void Testany(int count, auto* handles, int* index, int* flag, MPI_Status* status) {
  with_requests(count, handles, Until::now, [&](auto&& all) {
    at(flag) = 1;  // Also for a request that has failed.
    put_flag(flag,
             all.report_any(index, status) || (all.catch_up() && all.report_any(index, status)));
    if (*flag == 0) all.report_interrupted(index, status);
  });
}

void Testall(int count, auto* handles, int* flag, MPI_Status* statuses) {
  with_requests(count, handles, Until::now, [&](auto&& all) {
    put_flag(flag, all.test_all() && !all.has_interrupted());
    if (*flag != 0 || all.has_setback()) all.report_all(statuses);
  });
}

void Testsome(int count, auto* handles, int* done, int* indices, MPI_Status* statuses) {
  with_requests(count, handles, Until::now,
                [&](auto&& all) { all.report_some(done, indices, statuses); });
}

void Test(auto* handle, int* flag, MPI_Status* status) {
  with_request(handle, Until::now, [&](auto&& one) {
    put_flag(flag, one.test_all() && !one.has_interrupted());
    if (*flag != 0 || one.has_interrupted()) one.report_one(0, status);
  });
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
  Request* const request = at(handle) == sent_at_once() ? nullptr : &request_of(*handle);
  *handle = MPI_REQUEST_NULL;
  if (request != nullptr) request->on_free();
}

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_REQUESTS)
