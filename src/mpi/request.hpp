#pragma once

#include <memory>
#include <tuple>
#include <utility>

#include "mpi/arguments.hpp"
#include "mpi/communicator.hpp"

// An operation is a checked call, which can run in the blocking, the non-blocking or the persistent
// way. It has these members:
//   comm                  where it runs, and raises its errors
//   completion
//   has_peer()            false if there is nothing to do
//   prepare()             the request for Halyard
//   finish(MPI_Status*)   once it is done; throws its error
//   remnant()             what becomes of it if the program never completes it
namespace halyard::mpi {

enum class Remnant : std::uint8_t {
  nothing,
  /// It needs no receive, and other libraries deliver it although nobody waits.
  small_send,
  send,
  /// Its data still has to be unpacked.
  packed_receive,
};

class Request {
 public:
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  virtual ~Request() = default;

  void start();
  void cancel();
  /// Once it is done. Gives the status, and the error if there is one. It may be called again.
  const Fault* settle(MPI_Status* status);

  [[nodiscard]] virtual Remnant remnant() const = 0;

  std::shared_ptr<Comm> comm;
  collective::Started started;
  bool is_persistent = false;
  bool is_active = false;
  bool is_small_receive = false;

 protected:
  Request() = default;

  void activate() {
    is_active = true;
    is_cancelled_ = is_settled_ = false;
  }

 private:
  /// Unless the request starts itself.
  virtual collective::Started begin() { return started; }
  virtual void finish(MPI_Status& status) = 0;
  void note(const Fault& fault);

  bool is_cancelled_ = false;
  bool is_settled_ = false;
  MPI_Status status_{};
  std::unique_ptr<Fault> fault_;
};

extern constinit Table<MPI_Request, std::unique_ptr<Request>> requests;

/// The handle of all sends that ended within their call. It stands for no object.
inline MPI_Request sent_at_once() {
  return reinterpret_cast<MPI_Request>(kKindOf<MPI_Request>.null + 1);
}

[[noreturn]] inline void refuse_request(MPI_Request handle) {
  refuse_handle(kKindOf<MPI_Request>, reinterpret_cast<std::uintptr_t>(handle));
}

/// Throws for a handle that the program does not hold.
inline Request& request_of(MPI_Request handle) {
  Request& request = *requests[handle];
  if (!request.is_active && !request.is_persistent) [[unlikely]]
    refuse_request(handle);
  return request;
}

/// For one that the program has freed while it was active.
void keep_until_done(std::unique_ptr<Request> request);
/// Whether a receive that was freed while active has yet to be unpacked.
extern constinit std::atomic<bool> has_freed_receives;
void sweep_freed_requests();

/// For each call from which the program may conclude that such a receive has ended.
inline void unpack_freed_receives() {
  if (has_freed_receives.load(std::memory_order_relaxed)) [[unlikely]]
    sweep_freed_requests();
}

// For MPI_Finalize: before the worker ends, and after.
void finish_last_sends();
void drop_requests();
void drop_messages();

template <class Operation>
collective::Started start_operation(Operation& operation) {
  if (!operation.has_peer()) return {.completion = &operation.completion, .is_done = true};
  auto native = operation.prepare();
  return collective::start_bare(native, operation.completion);
}

template <class Operation>
[[gnu::always_inline]] inline void perform(Operation&& operation, MPI_Status* status = nullptr) {
  if (operation.has_peer()) [[likely]] {
    auto native = operation.prepare();
    collective::run_bare(native, operation.completion);
  }
  unpack_freed_receives();
  operation.finish(status);
}

template <class Operation>
class RequestOf final : public Request, public detail::Cached {
 public:
  template <class Make>
  explicit RequestOf(Make make) : operation_{make()} {
    comm = operation_.comm.shared_from_this();
  }

  [[nodiscard]] Remnant remnant() const override { return operation_.remnant(); }

 private:
  collective::Started begin() override {
    if (is_persistent) operation_.completion = {};
    return start_operation(operation_);
  }
  void finish(MPI_Status& status) override { operation_.finish(&status); }

  Operation operation_;
};

enum class Persistent : bool { no, yes };

MPI_Request issue(std::unique_ptr<Request> request, Persistent persistent);

// The forms of a function, from what makes its operation of all its arguments but the last.

template <auto make>
inline constexpr auto blocking = [](auto... arguments) { perform(make(arguments...)); };

/// Apart, so that a short cut need not set up its stack frame.
template <auto general>
[[gnu::noinline]] void take_long_way(auto... arguments) {
  general(arguments...);
}

template <auto try_short_cut, auto general>
inline constexpr auto with_short_cut = [](auto... arguments) {
  if (!try_short_cut(arguments...)) take_long_way<general>(arguments...);
};

template <auto make, Persistent persistent = Persistent::no>
inline constexpr auto nonblocking = [](auto... arguments) {
  const std::tuple all{arguments...};
  constexpr std::size_t last = sizeof...(arguments) - 1;
  MPI_Request& handle = at(std::get<last>(all));
  const auto made = [&] {
    return [&]<std::size_t... index>(std::index_sequence<index...>) {
      return make(std::get<index>(all)...);
    }(std::make_index_sequence<last>{});
  };
  // NOLINTNEXTLINE(modernize-avoid-c-style-cast): it takes the template argument for one
  handle = issue(std::make_unique<RequestOf<decltype(made())>>(made), persistent);
};

}  // namespace halyard::mpi
