#include <boost/asio/error.hpp>

#include "mpi/entry.hpp"
#include "mpi/messages/point_to_point.hpp"

namespace halyard::mpi {
namespace {

constexpr Status kFromNobody{.source = MPI_PROC_NULL, .tag = MPI_ANY_TAG};

/// What a matched probe took.
struct Claimed {
  std::shared_ptr<Comm> comm;
  Message message{};
  Status status = kFromNobody;
};

constinit Table<MPI_Message, std::unique_ptr<Claimed>> claimed_messages;

struct Fetching {
  using Result = void;

  Fetching(void* buffer, MPI_Count count, MPI_Datatype type, MPI_Message* handle)
      : data{buffer, count, type, Gaps::streamed},
        claimed{take(at(handle))},
        comm{*claimed->comm} {}

  static std::unique_ptr<Claimed> take(MPI_Message& handle) {
    if (handle != MPI_MESSAGE_NO_PROC) return claimed_messages.take(handle);
    handle = MPI_MESSAGE_NULL;
    return std::make_unique<Claimed>(communicators[MPI_COMM_SELF]);
  }

  [[nodiscard]] bool has_peer() const { return static_cast<bool>(claimed->message); }

  detail::FetchDescriptor prepare() {
    const std::size_t room = data.view().size();
    if (claimed->status.size <= room) return communicator::fetch_of(claimed->message, data.view());
    excess = {MemoryKind::host, claimed->status.size - room};
    return communicator::fetch_of(claimed->message, {data.view(), excess});
  }

  void finish(const detail::RequestOf<Result>& request, MPI_Status* status) const {
    raising_on(comm.as_culprit(), [&] {
      check(request.error);
      deliver(claimed->status, claimed->status.source, data, status);
    });
  }

  [[nodiscard]] FinalizePolicy finalize_policy() const { return finalize_policy_of(data); }

  Packed data;
  std::unique_ptr<Claimed> claimed;
  Comm& comm;
  Buffer excess;
};

constexpr auto standard = [](auto... given) { return Sending{given..., Protocol::automatic}; };
constexpr auto synchronous = [](auto... given) { return Sending{given..., Protocol::rendezvous}; };
constexpr auto receiving = [](auto... given) { return Receiving{given...}; };
constexpr auto fetching = [](auto... given) { return Fetching{given...}; };

/// A standard send that did not end within its call.
class StartedSend final : public Request {
 public:
  using Native = detail::OwnedRequest;

  // The send must not be destroyed while it runs, so if this throws it first waits for the send.
  [[gnu::noinline]] static MPI_Request issue(Sending send, Native* started) {
    std::unique_ptr<Native> native{started};
    std::unique_ptr<Request> request;
    try {
      request.reset(new StartedSend{send, native});
      return add_request(request);
    } catch (...) {
      wait_for(worker(), *started);
      throw;
    }
  }

  [[nodiscard]] FinalizePolicy finalize_policy() const override { return send_.finalize_policy(); }

 private:
  StartedSend(Sending& send, std::unique_ptr<Native>& started)
      : Request{send.comm, *started}, send_{std::move(send)}, native_{std::move(started)} {
    is_active = true;
  }

  void finish(MPI_Status* status) override { send_.finish(*native_, status); }

  Sending send_;
  std::unique_ptr<Native> native_;
};

void Isend(const void* buffer, MPI_Count count, MPI_Datatype type, int destination, int tag,
           MPI_Comm comm, MPI_Request* place) {
  MPI_Request& handle = at(place);
  Sending send = standard(buffer, count, type, destination, tag, comm);
  std::unique_ptr<StartedSend::Native> native;
  if (send.has_peer()) {
    detail::TaggedSendDescriptor descriptor = send.prepare();
    native = detail::start_polled(descriptor);
  }
  handle =
      native == nullptr ? sent_at_once() : StartedSend::issue(std::move(send), native.release());
}

constexpr auto Send = blocking<standard>;
constexpr auto Rsend = Send;
constexpr auto Ssend = blocking<synchronous>;
constexpr auto Irsend = Isend;
constexpr auto Issend = nonblocking<synchronous>;
constexpr auto Imrecv = nonblocking<fetching>;
constexpr auto Send_init = nonblocking<standard, Persistent::yes>;
constexpr auto Rsend_init = Send_init;
constexpr auto Ssend_init = nonblocking<synchronous, Persistent::yes>;
constexpr auto Recv_init = nonblocking<receiving, Persistent::yes>;

constexpr auto Irecv = nonblocking<receiving>;

void Recv(void* buffer, MPI_Count count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
          MPI_Status* status) {
  perform(Receiving{buffer, count, type, source, tag, comm}, status);
}

void Mrecv(void* buffer, MPI_Count count, MPI_Datatype type, MPI_Message* message,
           MPI_Status* status) {
  perform(Fetching{buffer, count, type, message}, status);
}

void exchange(Sending& out, Receiving& in, MPI_Status* status) {
  detail::Object& target = *in.comm.target;
  NativeRequest<Sending> sent;
  NativeRequest<Receiving> received;
  start_operation(out, sent);
  start_operation(in, received);
  wait_for(target, sent);
  // After a failed send the receive may wait for ever, and it must end before its memory is freed.
  // After a death it goes on, because its sender may be a survivor that waits for it.
  if (sent.error && sent.error != Error::peer_lost && out.finalize_policy() == FinalizePolicy::send)
    detail::cancel_if_unmatched(target, received);
  while (!wait_for(target, received)) [[unlikely]]
    detail::cancel_if_unmatched(target, received);
  unpack_freed_receives();
  out.finish(sent, MPI_STATUS_IGNORE);
  if (received.error && received.error == asio::error::operation_aborted)
    throw interruption_in(in.comm, MPIX_ERR_PROC_FAILED);
  in.finish(received, status);
}

void Sendrecv(const void* input, MPI_Count input_count, MPI_Datatype input_type, int destination,
              int send_tag, void* output, MPI_Count output_count, MPI_Datatype output_type,
              int source, int receive_tag, MPI_Comm comm, MPI_Status* status) {
  Sending out = standard(input, input_count, input_type, destination, send_tag, comm);
  Receiving in{output, output_count, output_type, source, receive_tag, comm};
  keep_apart(out, in);
  exchange(out, in, status);
}

void Sendrecv_replace(void* buffer, MPI_Count count, MPI_Datatype type, int destination,
                      int send_tag, int source, int receive_tag, MPI_Comm comm,
                      MPI_Status* status) {
  Sendrecv(buffer, count, type, destination, send_tag, buffer, count, type, source, receive_tag,
           comm, status);
}

enum class Waits : bool { no, yes };

/// If `claimed` is not null, the matched message is moved there.
std::optional<Status> probe(const Wanted& wanted, Waits waits, Message* claimed) {
  if (!wanted.has_peer()) return kFromNobody;
  detail::TaggedReceiveDescriptor descriptor = wanted.into({});
  descriptor.only_probes = true;
  descriptor.taken = claimed;
  detail::RequestOf<Status> request;
  if (waits == Waits::yes) {
    detail::submit_and_wait(descriptor, request);
  } else {
    detail::start_polled(descriptor, request);
    std::array<detail::Request*, 1> only{&request};
    const bool is_interrupted = static_cast<bool>(detail::test(*descriptor.target, only));
    if (!request.test()) {
      catch_up_with_own_messages();
      detail::cancel_if_unmatched(*descriptor.target, request);
    }
    if (request.error == asio::error::operation_aborted) {
      if (is_interrupted) throw interruption_in(wanted.comm, MPIX_ERR_PROC_FAILED);
      return std::nullopt;
    }
  }
  check(request.error);
  request.result.source -= wanted.comm.first_peer;
  return request.result;
}

[[gnu::noinline]] bool look(const Wanted& wanted, Waits waits, MPI_Status* status,
                            MPI_Message* handle = nullptr) {
  Message message;
  const std::optional<Status> found = probe(wanted, waits, handle == nullptr ? nullptr : &message);
  if (!found) return false;
  unpack_freed_receives();
  describe(status, found->source, found->tag, static_cast<MPI_Count>(found->size));
  if (handle == nullptr) return true;
  *handle = !message ? MPI_MESSAGE_NO_PROC
                     : claimed_messages.add(std::make_unique<Claimed>(
                           wanted.comm.shared_from_this(), std::move(message), *found));
  return true;
}

void Probe(int source, int tag, MPI_Comm comm, MPI_Status* status) {
  look({source, tag, comm}, Waits::yes, status);
}

void Iprobe(int source, int tag, MPI_Comm comm, int* flag, MPI_Status* status) {
  put_flag(flag, look({source, tag, comm}, Waits::no, status));
}

void Mprobe(int source, int tag, MPI_Comm comm, MPI_Message* message, MPI_Status* status) {
  look({source, tag, comm}, Waits::yes, status, &at(message));
}

void Improbe(int source, int tag, MPI_Comm comm, int* flag, MPI_Message* message,
             MPI_Status* status) {
  at(flag) = 0;
  at(message) = MPI_MESSAGE_NULL;
  put_flag(flag, look({source, tag, comm}, Waits::no, status, message));
}

}  // namespace

void drop_messages() { claimed_messages.clear(); }

}  // namespace halyard::mpi

HALYARD_MPI_EXPORT_HOT(HALYARD_MPI_MESSAGES)
