#include "mpi/entry.hpp"
#include "mpi/error_codes.hpp"
#include "mpi/messages/request.hpp"
#include "mpi/messages/status.hpp"

namespace halyard::mpi {
namespace {

/// Orders MPI_Grequest_complete and MPI_Request_free, of which the later deletes the request.
constinit std::mutex generalised_requests_mutex;

// The request belongs to no communicator, and so its errors have no object.
void check_callback(int code, const char* name) {
  if (code == MPI_SUCCESS) return;
  Fault fault{is_code(code) ? code : MPI_ERR_OTHER,
              concat("the request's ", name, " function returned ", code)};
  fault.culprit.emplace();
  throw std::move(fault);
}

class GeneralisedRequest final : public Request {
 public:
  struct Callbacks {
    MPI_Grequest_query_function* query;
    MPI_Grequest_free_function* free;
    MPI_Grequest_cancel_function* cancel;
    void* state;
  };

  explicit GeneralisedRequest(const Callbacks& callbacks)
      : Request{comm_of(MPI_COMM_SELF), completion_}, callbacks_{callbacks} {
    completion_.waiter = detail::Request::Waiter::poller;
    is_active = true;
  }

  /// Another thread may delete the request as soon as it is done.
  void complete() {
    std::unique_lock lock{generalised_requests_mutex};
    if (completion_.test()) fail(MPI_ERR_REQUEST, "the request is complete already");
    if (!is_freed_) return detail::complete(worker(), completion_);
    lock.unlock();
    dispose();
  }

  // The handle stays valid, because the program has yet to pass it to MPI_Grequest_complete.
  void on_free() override {
    std::unique_lock lock{generalised_requests_mutex};
    if (std::exchange(is_freed_, true)) fail(MPI_ERR_REQUEST, "the request has been freed");
    if (!completion_.test()) return;
    lock.unlock();
    dispose();
  }

  void cancel() override {
    if (callbacks_.cancel != nullptr)
      check_callback(callbacks_.cancel(callbacks_.state, completion_.test() ? 1 : 0), "cancel");
  }

  void inspect(MPI_Status* status) override { check_callback(query(status), "query"); }

  [[nodiscard]] FinalizePolicy finalize_policy() const override { return FinalizePolicy::nothing; }

 private:
  void finish(MPI_Status* status) override {
    const int queried = query(status);
    const int freed = call_free();
    check_callback(queried, "query");
    check_callback(freed, "free");
  }

  [[nodiscard]] int query(MPI_Status* status) const {
    if (callbacks_.query == nullptr) return MPI_SUCCESS;
    MPI_Status filled{};
    describe(&filled);
    const int code = callbacks_.query(callbacks_.state, &filled);
    if (status != MPI_STATUS_IGNORE) {
      filled.MPI_ERROR = status->MPI_ERROR;
      *status = filled;
    }
    return code;
  }

  [[nodiscard]] int call_free() const {
    return callbacks_.free == nullptr ? MPI_SUCCESS : callbacks_.free(callbacks_.state);
  }

  void dispose() {
    const int code = call_free();
    delete_requests(std::array<Request*, 1>{this});
    check_callback(code, "free");
  }

  Callbacks callbacks_;
  detail::Request completion_;
  bool is_freed_ = false;
};

void Grequest_start(MPI_Grequest_query_function* query, MPI_Grequest_free_function* free,
                    MPI_Grequest_cancel_function* cancel, void* state, MPI_Request* place) {
  MPI_Request& handle = at(place);
  std::unique_ptr<Request> request = std::make_unique<GeneralisedRequest>(
      GeneralisedRequest::Callbacks{query, free, cancel, state});
  handle = add_request(request);
}

void Grequest_complete(MPI_Request handle) {
  request_as<GeneralisedRequest>(handle, "a generalised one").complete();
}

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_GENERALISED_REQUESTS)
