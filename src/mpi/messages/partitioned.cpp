#include "communicator/partitioned.hpp"

#include "mpi/entry.hpp"
#include "mpi/info.hpp"
#include "mpi/messages/point_to_point.hpp"

namespace halyard::mpi {
namespace {

/// The checked arguments of MPI_Psend_init or MPI_Precv_init.
struct PartitionedBuffer {
  PartitionedBuffer(const void* buffer, int its_partitions, MPI_Count count, MPI_Datatype type,
                    int its_rank, int its_tag, MPI_Comm handle, MPI_Info info)
      : comm{comm_of(handle)},
        partitions{checked_count(its_partitions, "the number of partitions", MPI_ERR_ARG)},
        first{Data::of(buffer, partitions == 0 ? 0 : count, type)},
        packed{buffer, times(partitions, checked_count(count)), type},
        size_of_each{first.size()},
        rank{its_rank},
        tag{its_tag} {
    if (has_peer()) check_rank(rank, comm.peers, "the peer");
    checked_count(tag, "the tag", MPI_ERR_TAG);
    check_info(info);
  }

  [[nodiscard]] bool has_peer() const { return rank != MPI_PROC_NULL; }

  /// Null if there is no peer.
  template <class End>
  [[nodiscard]] std::shared_ptr<End> open() const {
    if (!has_peer()) return nullptr;
    return End::open({comm.target, comm.first_peer + rank, tag, packed.view(),
                      static_cast<std::size_t>(partitions)});
  }

  void check_partition(MPI_Count partition) const {
    if (partition < 0 || partition >= partitions)
      fail(MPI_ERR_ARG, "partition ", partition, " is not among the ", partitions);
  }

  /// Only for a type with gaps, which `packed` keeps alive.
  [[nodiscard]] Data elements_of(MPI_Count start, MPI_Count count) const {
    return {first.address + (start * first.count * first.type->extent()), count * first.count,
            first.type};
  }

  [[nodiscard]] std::size_t offset_of(MPI_Count partition) const {
    return static_cast<std::size_t>(partition * size_of_each);
  }

  Comm& comm;
  MPI_Count partitions;
  Data first;
  Packed packed;
  MPI_Count size_of_each;
  int rank;
  int tag;
};

template <class End>
class PartitionedRequest : public Request {
 public:
  explicit PartitionedRequest(PartitionedBuffer its_buffer)
      : Request{its_buffer.comm, round}, buffer{std::move(its_buffer)}, end{buffer.open<End>()} {
    is_persistent = true;
  }

  void start() override {
    forget_outcome();
    if (end != nullptr) {
      end->start(round);
    } else {
      round.done = true;
    }
    is_active = true;
  }

  PartitionedBuffer buffer;
  std::shared_ptr<End> end;
  detail::RequestOf<std::uint64_t> round{};
};

class PartitionedSending final : public PartitionedRequest<communicator::PartitionedSend> {
 public:
  using PartitionedRequest::PartitionedRequest;

  void send(MPI_Count first, MPI_Count last) {
    if (!is_active) fail(MPI_ERR_REQUEST, "the request has not been started");
    buffer.check_partition(first);
    buffer.check_partition(last);
    if (last < first) fail(MPI_ERR_ARG, "the range from ", first, " ends at ", last);
    if (end == nullptr) return;
    const MPI_Count count = last + 1 - first;
    if (buffer.packed.has_copy())
      buffer.elements_of(first, count).pack(buffer.packed.view().subview(buffer.offset_of(first)));
    try {
      end->send(static_cast<std::size_t>(first), static_cast<std::size_t>(count));
    } catch (const system_error& error) {
      fail(MPI_ERR_ARG, std::string{error.what()});
    }
  }

  // A freed request could wait for ever for partitions that nobody can mark as ready.
  [[nodiscard]] FinalizePolicy finalize_policy() const override { return FinalizePolicy::nothing; }

 private:
  void finish(MPI_Status* /*status*/) override { check(round.error); }
};

class PartitionedReceiving final : public PartitionedRequest<communicator::PartitionedReceive> {
 public:
  using PartitionedRequest::PartitionedRequest;

  void start() override {
    if (buffer.packed.has_copy())
      is_unpacked_.assign(static_cast<std::size_t>(buffer.partitions), false);
    PartitionedRequest::start();
  }

  bool has_arrived(MPI_Count partition) {
    buffer.check_partition(partition);
    if (!is_active || end == nullptr) return true;
    if (!end->has_arrived(static_cast<std::size_t>(partition))) return false;
    if (round.test()) check(round.error);
    if (buffer.packed.has_copy()) unpack_once(partition);
    return true;
  }

  [[nodiscard]] FinalizePolicy finalize_policy() const override {
    return finalize_policy_of(buffer.packed);
  }

 private:
  void finish(MPI_Status* status) override {
    check(round.error);
    if (end == nullptr) return describe(status, MPI_PROC_NULL);
    for (MPI_Count i = 0; buffer.packed.has_copy() && i < buffer.partitions; ++i) unpack_once(i);
    report_received({.tag = buffer.tag, .size = round.result}, buffer.rank,
                    buffer.packed.view().size(), status);
    // The standard leaves this field alone, but MPICH sets it here, and programs read it.
    if (status != MPI_STATUS_IGNORE) status->MPI_ERROR = MPI_SUCCESS;
  }

  // Only once, because the program may change a partition that has arrived.
  void unpack_once(MPI_Count partition) {
    const std::scoped_lock lock{mutex_};
    const auto index = static_cast<std::size_t>(partition);
    if (is_unpacked_[index]) return;
    const ConstView received =
        buffer.packed.view().subview(0, round.test() ? round.result : SIZE_MAX);
    buffer.elements_of(partition, 1).unpack(received.subview(buffer.offset_of(partition)));
    is_unpacked_[index] = true;
  }

  std::mutex mutex_;
  std::vector<bool> is_unpacked_;
};

template <class Kind>
void add_partitioned(const void* buffer, int partitions, MPI_Count count, MPI_Datatype type,
                     int rank, int tag, MPI_Comm comm, MPI_Info info, MPI_Request* place) {
  MPI_Request& handle = at(place);
  std::unique_ptr<Request> request = std::make_unique<Kind>(
      PartitionedBuffer{buffer, partitions, count, type, rank, tag, comm, info});
  handle = add_request(request);
}

void Psend_init(auto... arguments) { add_partitioned<PartitionedSending>(arguments...); }
void Precv_init(auto... arguments) { add_partitioned<PartitionedReceiving>(arguments...); }

/// Raises the errors of `use` on the request's communicator.
template <class Kind, class Use>
void with_partitioned(MPI_Request handle, const char* name, Use use) {
  Kind& request = request_as<Kind>(handle, name);
  raising_on(request.comm->as_culprit(), [&] { use(request); });
}

void Pready_range(int first, int last, MPI_Request handle) {
  with_partitioned<PartitionedSending>(handle, "a partitioned send",
                                       [&](auto& request) { request.send(first, last); });
}

void Pready(int partition, MPI_Request handle) { Pready_range(partition, partition, handle); }

void Pready_list(int length, const int* list, MPI_Request handle) {
  with_partitioned<PartitionedSending>(handle, "a partitioned send", [&](auto& request) {
    const std::span partitions = array_of(list, length);
    for (const int partition : partitions) request.buffer.check_partition(partition);
    // Neighbours go as one range.
    for (std::size_t first = 0, last = 0; first < partitions.size(); first = ++last) {
      while (last + 1 < partitions.size() && partitions[last + 1] == partitions[last] + 1) ++last;
      request.send(partitions[first], partitions[last]);
    }
  });
}

void Parrived(MPI_Request handle, int partition, int* flag) {
  if (handle == MPI_REQUEST_NULL) return put_flag(flag, true);
  with_partitioned<PartitionedReceiving>(handle, "a partitioned receive", [&](auto& request) {
    put_flag(flag, request.has_arrived(partition));
  });
}

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_PARTITIONED)
