// Sends, receives and probes.

#include <boost/asio/error.hpp>

#include "collective/at_once.hpp"
#include "mpi/data.hpp"
#include "mpi/entry.hpp"
#include "mpi/request.hpp"
#include "mpi/small.hpp"
#include "mpi/small_receive.hpp"
#include "mpi/status.hpp"

namespace halyard::mpi {
namespace {

/// Up to this size, programs count on a send to complete whether or not it is ever received.
constexpr std::size_t kBuffered = std::size_t{16} << 10U;

struct Sending {
  Sending(const void* buffer, MPI_Count count, MPI_Datatype type, int destination, int its_tag,
          MPI_Comm handle, Protocol its_protocol)
      : comm{comm_of(handle)},
        data{Data::of(buffer, count, type)},
        rank{destination},
        tag{its_tag},
        protocol{its_protocol} {
    if (has_peer()) check_rank(rank, comm.size, "the destination");
    checked_count(tag, "the tag", MPI_ERR_TAG);
  }

  [[nodiscard]] bool has_peer() const { return rank != MPI_PROC_NULL; }

  [[nodiscard]] collective::BareSend prepare() const {
    data.load();
    return {comm.target, data.view(), rank, tag, protocol};
  }

  // A moment before that rank left, the same send would have succeeded.
  void finish(MPI_Status* /*status*/) const {
    if (completion.error && (completion.error != Error::peer_closed || remnant() == Remnant::send))
      check(completion.error);
  }

  [[nodiscard]] Remnant remnant() const {
    return protocol == Protocol::automatic && data.view().size() <= kBuffered ? Remnant::small_send
                                                                              : Remnant::send;
  }

  Comm& comm;
  Packed data;
  int rank;
  int tag;
  Protocol protocol;
  detail::Completion completion;
};

collective::BareReceive bare_receive(const Comm& comm, MutableView data, int source, int tag) {
  static_assert(MPI_ANY_SOURCE == any_source);
  return {comm.target, data, source, tag == MPI_ANY_TAG ? any_tag : tag,
          world.thread_level == MPI_THREAD_MULTIPLE};
}

/// Which messages a receive or a probe takes.
struct Wanted {
  Wanted(int its_source, int its_tag, MPI_Comm handle)
      : comm{comm_of(handle)}, source{its_source}, tag{its_tag} {
    if (has_peer() && source != MPI_ANY_SOURCE) check_rank(source, comm.size, "the source");
    if (tag != MPI_ANY_TAG) checked_count(tag, "the tag", MPI_ERR_TAG);
  }

  [[nodiscard]] bool has_peer() const { return source != MPI_PROC_NULL; }

  [[nodiscard]] collective::BareReceive into(MutableView data) const {
    return bare_receive(comm, data, source, tag);
  }

  Comm& comm;
  int source;
  int tag;
};

void deliver(const Status& found, const Packed& data, MPI_Status* status) {
  data.store(std::min(found.size, data.view().size()));
  report_received(found, data.view().size(), status);
}

constexpr Status kFromNobody{.source = MPI_PROC_NULL, .tag = MPI_ANY_TAG};

Remnant remnant_of(const Packed& received) {
  return received.has_copy() ? Remnant::packed_receive : Remnant::nothing;
}

struct Receiving : Wanted {
  Receiving(void* buffer, MPI_Count count, MPI_Datatype type, int from, int its_tag,
            MPI_Comm handle)
      : Wanted{from, its_tag, handle}, data{Data::of(buffer, count, type)} {}

  [[nodiscard]] collective::BareReceive prepare() const { return into(data.view()); }

  void finish(MPI_Status* status) const {
    check(completion.error);
    deliver(has_peer() ? completion.result : kFromNobody, data, status);
  }

  [[nodiscard]] Remnant remnant() const { return remnant_of(data); }

  Packed data;
  detail::CompletionOf<Status> completion;
};

/// What a matched probe took.
struct Claimed {
  std::shared_ptr<Comm> comm;
  Message message{};
  Status status = kFromNobody;
};

constinit Table<MPI_Message, std::unique_ptr<Claimed>> claimed_messages;

struct Fetching {
  Fetching(void* buffer, MPI_Count count, MPI_Datatype type, MPI_Message* handle)
      : data{Data::of(buffer, count, type)}, claimed{take(at(handle))}, comm{*claimed->comm} {}

  static std::unique_ptr<Claimed> take(MPI_Message& handle) {
    if (handle != MPI_MESSAGE_NO_PROC) return claimed_messages.take(handle);
    handle = MPI_MESSAGE_NULL;
    return std::make_unique<Claimed>(communicators[MPI_COMM_SELF]);
  }

  [[nodiscard]] bool has_peer() const { return static_cast<bool>(claimed->message); }

  collective::BareFetch prepare() {
    const std::size_t room = data.view().size();
    if (claimed->status.size <= room) return {comm.target, &claimed->message, data.view()};
    excess = {MemoryKind::host, claimed->status.size - room};
    return {comm.target, &claimed->message, {data.view(), excess}};
  }

  void finish(MPI_Status* status) const {
    try {
      check(completion.error);
      deliver(claimed->status, data, status);
    } catch (Fault& fault) {
      fault.culprit = comm.as_culprit();
      throw;
    }
  }

  [[nodiscard]] Remnant remnant() const { return remnant_of(data); }

  Packed data;
  std::unique_ptr<Claimed> claimed;
  Comm& comm;
  Buffer excess;
  detail::Completion completion;
};

constexpr auto standard = [](auto... given) { return Sending{given..., Protocol::automatic}; };
constexpr auto synchronous = [](auto... given) { return Sending{given..., Protocol::rendezvous}; };
constexpr auto receiving = [](auto... given) { return Receiving{given...}; };
constexpr auto fetching = [](auto... given) { return Fetching{given...}; };

template <bool blocks>
[[gnu::flatten]] bool try_small_send(const void* buffer, MPI_Count count, MPI_Datatype type,
                                     int destination, int tag, MPI_Comm comm) {
  const Small data{count, type};
  if (!data.lies_at(buffer) ||
      !collective::try_send_at_once<blocks>(*comm_of(comm).target, {buffer, data.bytes()},
                                            destination, tag)) {
    return false;
  }
  if constexpr (blocks) unpack_freed_receives();
  return true;
}

bool try_small_start(const void* buffer, MPI_Count count, MPI_Datatype type, int destination,
                     int tag, MPI_Comm comm, MPI_Request* handle) {
  if (handle == nullptr || !try_small_send<false>(buffer, count, type, destination, tag, comm))
    return false;
  *handle = sent_at_once();
  return true;
}

constexpr auto Send = with_short_cut<try_small_send<true>, blocking<standard>>;
constexpr auto Rsend = Send;
constexpr auto Ssend = blocking<synchronous>;
constexpr auto Isend = with_short_cut<try_small_start, nonblocking<standard>>;
constexpr auto Irsend = Isend;
constexpr auto Issend = nonblocking<synchronous>;
constexpr auto Imrecv = nonblocking<fetching>;
constexpr auto Send_init = nonblocking<standard, Persistent::yes>;
constexpr auto Rsend_init = Send_init;
constexpr auto Ssend_init = nonblocking<synchronous, Persistent::yes>;
constexpr auto Recv_init = nonblocking<receiving, Persistent::yes>;

/// Its target is null unless the receive can take the short cut.
collective::BareReceive small_receive(void* buffer, MPI_Count count, MPI_Datatype type, int source,
                                      int tag, const Comm& comm) {
  const Small data{count, type};
  if (!data.lies_at(buffer) || source < MPI_ANY_SOURCE || source >= comm.size ||
      (tag < 0 && tag != MPI_ANY_TAG)) {
    return {};
  }
  return bare_receive(comm, {buffer, data.bytes()}, source, tag);
}

[[gnu::flatten]] bool try_small_receive(void* buffer, MPI_Count count, MPI_Datatype type,
                                        int source, int tag, MPI_Comm comm, MPI_Status* status) {
  collective::BareReceive wanted = small_receive(buffer, count, type, source, tag, comm_of(comm));
  if (wanted.target == nullptr) return false;
  detail::CompletionOf<Status> completion;
  collective::run_bare(wanted, completion);
  unpack_freed_receives();
  check(completion.error);
  report_received(completion.result, wanted.data.size(), status);
  return true;
}

[[gnu::flatten]] bool try_small_post(void* buffer, MPI_Count count, MPI_Datatype type, int source,
                                     int tag, MPI_Comm handle, MPI_Request* request) {
  Comm& comm = comm_of(handle);
  collective::BareReceive wanted = small_receive(buffer, count, type, source, tag, comm);
  if (wanted.target == nullptr || request == nullptr) return false;
  *request = SmallReceive::issue(comm, wanted);
  return true;
}

constexpr auto any_receive = [](void* buffer, MPI_Count count, MPI_Datatype type, int source,
                                int tag, MPI_Comm comm, MPI_Status* status) {
  perform(Receiving{buffer, count, type, source, tag, comm}, status);
};

constexpr auto Recv = with_short_cut<try_small_receive, any_receive>;
constexpr auto Irecv = with_short_cut<try_small_post, nonblocking<receiving>>;

void Mrecv(void* buffer, MPI_Count count, MPI_Datatype type, MPI_Message* message,
           MPI_Status* status) {
  perform(Fetching{buffer, count, type, message}, status);
}

void exchange(Sending& out, Receiving& in, MPI_Status* status) {
  detail::Object& target = *in.comm.target;
  collective::Started sent = start_operation(out);
  collective::Started received = start_operation(in);
  collective::advance(target, std::array{&sent}, collective::Until::all_are_done);
  // The receive would wait in vain, and must be over before its memory goes.
  if (out.completion.error && out.remnant() == Remnant::send)
    collective::withdraw(target, received);
  collective::advance(target, std::array{&received}, collective::Until::all_are_done);
  unpack_freed_receives();
  out.finish(MPI_STATUS_IGNORE);
  in.finish(status);
}

void Sendrecv(const void* input, MPI_Count input_count, MPI_Datatype input_type, int destination,
              int send_tag, void* output, MPI_Count output_count, MPI_Datatype output_type,
              int source, int receive_tag, MPI_Comm comm, MPI_Status* status) {
  Sending out = standard(input, input_count, input_type, destination, send_tag, comm);
  Receiving in{output, output_count, output_type, source, receive_tag, comm};
  if (in.has_peer() && overlaps(out.data, in.data)) out.data.use_copy();
  exchange(out, in, status);
}

void Sendrecv_replace(void* buffer, MPI_Count count, MPI_Datatype type, int destination,
                      int send_tag, int source, int receive_tag, MPI_Comm comm,
                      MPI_Status* status) {
  Sendrecv(buffer, count, type, destination, send_tag, buffer, count, type, source, receive_tag,
           comm, status);
}

enum class Waits : bool { no, yes };

/// With `claimed`, it takes the message.
std::optional<Status> probe(const Wanted& wanted, Waits waits, Message* claimed) {
  if (!wanted.has_peer()) return kFromNobody;
  collective::BareReceive request = wanted.into({});
  request.only_probes = true;
  request.claimed = claimed;
  detail::CompletionOf<Status> completion;
  if (waits == Waits::yes) {
    collective::run_bare(request, completion);
  } else {
    collective::probe_once(request, completion);
    if (completion.error == asio::error::operation_aborted) return std::nullopt;
  }
  check(completion.error);
  return completion.result;
}

bool look(const Wanted& wanted, Waits waits, MPI_Status* status, MPI_Message* handle = nullptr) {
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

HALYARD_MPI_EXPORT(HALYARD_MPI_MESSAGES)
