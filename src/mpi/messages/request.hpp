#pragma once

#include <array>
#include <functional>
#include <memory>
#include <tuple>
#include <utility>

#include "mpi/arguments.hpp"
#include "mpi/communicators/communicator.hpp"

// An operation is a checked call, which can run in the blocking, the non-blocking or the persistent
// way. It has these members:
//   comm                  where it runs, and raises its errors
//   Result                of Halyard's request
//   has_peer()            false if there is nothing to do
//   prepare()             the descriptor for Halyard
//   finish(done, status)  gets that request once it is done, and throws its error
//   finalize_policy()     what becomes of it if the program never completes it

namespace halyard::mpi {

enum class FinalizePolicy : std::uint8_t {
  nothing,
  /// Needs no receive. Other MPI libraries deliver it even if the program never waits for it.
  small_send,
  send,
  /// Its data still has to be unpacked.
  packed_receive,
  /// A send, and a receive that may have to be unpacked.
  exchange,
};

class Request;
using RequestTable = Table<MPI_Request, std::unique_ptr<Request>>;

/// What an MPI_Request stands for.
class Request : public detail::Cached {
 public:
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  virtual ~Request() = default;

  /// Starts a persistent request.
  virtual void start() {}
  virtual void cancel();
  /// For MPI_Request_free, which may delete it. An active request runs on.
  virtual void on_free();

  /// Fills `status` and throws the error, if any. The request must be done.
  void settle(MPI_Status* status) {
    if (extras_ != nullptr) [[unlikely]]
      return settle_for_later(status);
    finish(status);
  }
  /// Like `settle`, but keeps the outcome so that the request can be settled again.
  void settle_for_later(MPI_Status* status);
  /// For MPI_Request_get_status and its kin, which leave the request active.
  virtual void inspect(MPI_Status* status) { settle_for_later(status); }

  /// Keeps the communicator alive, for when the program may have freed it.
  void keep(std::shared_ptr<Comm> share);

  [[nodiscard]] virtual FinalizePolicy finalize_policy() const = 0;

  Comm* comm;
  detail::Request* native;
  RequestTable::Slot* slot = nullptr;
  bool is_persistent = false;
  bool is_active = false;

 protected:
  Request(Comm& its_comm, detail::Request& its_native) : comm{&its_comm}, native{&its_native} {}
  void forget_outcome();

 private:
  /// State that few requests need, allocated on demand.
  struct Extras;
  struct DeleteExtras {
    void operator()(Extras* extras) const;
  };

  virtual void finish(MPI_Status* status) = 0;
  Extras& extras();

  std::unique_ptr<Extras, DeleteExtras> extras_;
};

extern constinit RequestTable requests;

/// The handle of all sends that ended within their call. It stands for no object.
inline MPI_Request sent_at_once() {
  return reinterpret_cast<MPI_Request>(kKindOf<MPI_Request>.null + 1);
}

/// Throws for a handle that the program does not hold.
inline Request& request_of(MPI_Request handle) {
  Request& request = *requests[handle];
  if (!request.is_active && !request.is_persistent) [[unlikely]]
    refuse_handle(kKindOf<MPI_Request>, reinterpret_cast<std::uintptr_t>(handle));
  return request;
}

/// Throws unless the request is of that class, which `name` describes.
template <class Kind>
Kind& request_as(MPI_Request handle, const char* name) {
  auto* request = handle == sent_at_once() ? nullptr : dynamic_cast<Kind*>(&request_of(handle));
  if (request == nullptr) fail(MPI_ERR_REQUEST, "the request is not ", name);
  return *request;
}

/// Gives `request` a handle and takes ownership, unless it throws.
inline MPI_Request add_request(std::unique_ptr<Request>& request) {
  Request& added = *request;
  const std::scoped_lock lock{requests.mutex()};
  added.slot = &requests.add_locked(request);
  ++added.comm->requests;
  return added.slot->handle;
}

void delete_requests(std::span<Request* const> spent);
/// Takes the handle away. An active request runs on.
void free_request(Request& request);
/// For MPI_Comm_free: keeps `comm` alive until its last request is deleted.
void keep_for_requests(const std::shared_ptr<Comm>& comm);

/// Whether a receive that was freed while active has yet to be unpacked.
extern constinit std::atomic<bool> has_freed_receives;
void sweep_freed_requests();

/// Call wherever the program may conclude that a freed receive has ended.
inline void unpack_freed_receives() {
  if (has_freed_receives.load(std::memory_order_relaxed)) [[unlikely]]
    sweep_freed_requests();
}

/// Waits for those freed requests that `is_awaited` picks.
void finish_freed_requests(const std::function<bool(const Request&)>& is_awaited);
/// For the end of a session, or with null of the world model: the program may then reuse the
/// buffers.
void finish_freed_sends_of(const Session* session);

/// Call before reporting that something is not done. True if that may have changed now.
bool catch_up_with_own_messages();

// For the end of MPI, while the worker still runs.
void finish_last_sends();
void finish_buffered_sends();

// For the end of MPI, once the worker has ended.
void drop_requests();
void drop_messages();
void drop_send_buffers();

/// False if the request is interrupted.
inline bool wait_for(detail::Object& target, detail::Request& request) {
  std::array only{&request};
  return !detail::wait_all(target, only) || request.test();
}

template <class Operation>
using NativeRequest = detail::RequestOf<typename std::remove_cvref_t<Operation>::Result>;

template <class Operation>
void start_operation(Operation& operation, NativeRequest<Operation>& request) {
  if (!operation.has_peer()) return request.done.store(true, std::memory_order_relaxed);
  auto descriptor = operation.prepare();
  detail::start_polled(descriptor, request);
}

template <class Operation>
void perform(Operation&& operation, MPI_Status* status = nullptr) {
  NativeRequest<Operation> request;
  if (operation.has_peer()) [[likely]] {
    auto descriptor = operation.prepare();
    detail::submit_and_wait(descriptor, request);
  }
  unpack_freed_receives();
  operation.finish(request, status);
}

template <class Operation>
class RequestOf final : public Request {
 public:
  explicit RequestOf(Operation&& operation)
      : Request{operation.comm, request_}, operation_{std::move(operation)} {}

  void start_first() {
    start_operation(operation_, request_);
    is_active = true;
  }

  void start() override {
    forget_outcome();
    start_first();
  }

  [[nodiscard]] FinalizePolicy finalize_policy() const override {
    return operation_.finalize_policy();
  }

 private:
  [[gnu::flatten]] void finish(MPI_Status* status) override { operation_.finish(request_, status); }

  Operation operation_;
  NativeRequest<Operation> request_;
};

enum class Persistent : bool { no, yes };

template <class Operation>
MPI_Request issue(Operation&& operation, Persistent persistent) {
  auto& request = *new RequestOf<Operation>{std::forward<Operation>(operation)};
  request.is_persistent = persistent == Persistent::yes;
  // The handle is made first, because a started request must not be destroyed if that fails.
  std::unique_ptr<Request> owner{&request};
  MPI_Request handle = add_request(owner);
  try {
    if (persistent == Persistent::no) request.start_first();
  } catch (...) {
    free_request(request);
    throw;
  }
  return handle;
}

// An MPI function's forms. `make` builds the operation from all arguments but the `MPI_Request*`.

template <auto make>
inline constexpr auto blocking = [](auto... arguments) { perform(make(arguments...)); };

template <auto make, Persistent persistent = Persistent::no>
inline constexpr auto nonblocking = [](auto... arguments) {
  const std::tuple all{arguments...};
  constexpr std::size_t last = sizeof...(arguments) - 1;
  MPI_Request& handle = at(std::get<last>(all));
  handle = [&]<std::size_t... index>(std::index_sequence<index...>) {
    // NOLINTNEXTLINE(modernize-avoid-c-style-cast): it mistakes a template argument for one
    return issue(make(std::get<index>(all)...), persistent);
  }(std::make_index_sequence<last>{});
};

}  // namespace halyard::mpi
