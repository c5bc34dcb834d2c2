// MPI_Isendrecv and its kin.

#include "communicator/exchange.hpp"
#include "mpi/entry.hpp"
#include "mpi/messages/point_to_point.hpp"

namespace halyard::mpi {
namespace {

struct SendingAndReceiving {
  using Result = Status;

  SendingAndReceiving(const void* input, MPI_Count input_count, MPI_Datatype input_type,
                      int destination, int send_tag, void* output, MPI_Count output_count,
                      MPI_Datatype output_type, int source, int receive_tag, MPI_Comm handle)
      : out{input, input_count, input_type, destination, send_tag, handle, Protocol::automatic},
        in{output, output_count, output_type, source, receive_tag, handle},
        comm{in.comm} {
    keep_apart(out, in);
  }

  SendingAndReceiving(void* buffer, MPI_Count count, MPI_Datatype type, int destination,
                      int send_tag, int source, int receive_tag, MPI_Comm handle)
      : SendingAndReceiving{buffer, count, type,   destination, send_tag, buffer,
                            count,  type,  source, receive_tag, handle} {}

  [[nodiscard]] bool has_peer() const { return out.has_peer() || in.has_peer(); }

  [[nodiscard]] detail::ExchangeDescriptor prepare() const {
    detail::ExchangeDescriptor both{comm.target, out.prepare(), in.prepare(),
                                    out.finalize_policy() == FinalizePolicy::small_send};
    if (!out.has_peer()) both.send.rank = null_rank;
    if (!in.has_peer()) both.receive.rank = null_rank;
    return both;
  }

  void finish(const detail::RequestOf<Result>& request, MPI_Status* status) const {
    in.finish(request, status);
  }

  static FinalizePolicy finalize_policy() { return FinalizePolicy::exchange; }

  Sending out;
  Receiving in;
  Comm& comm;
};

constexpr auto sending_and_receiving = [](auto... given) { return SendingAndReceiving{given...}; };
constexpr auto Isendrecv = nonblocking<sending_and_receiving>;
constexpr auto Isendrecv_replace = Isendrecv;

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_EXCHANGES)
