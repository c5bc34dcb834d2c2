#include "mpi/collectives/reducing.hpp"
#include "mpi/entry.hpp"
#include "mpi/messages/request.hpp"

namespace halyard::mpi {
namespace {

using detail::Collective;

[[gnu::noinline]] std::shared_ptr<const detail::RankLists> share_lists(const Parts* sent,
                                                                       const Parts* received,
                                                                       std::size_t element_size) {
  const auto lists = std::make_shared<detail::RankLists>();
  if (received != nullptr) lists->output_parts = *received;
  if (sent == nullptr) return lists;
  if (element_size == 1) {
    lists->input_parts = *sent;
    return lists;
  }
  std::vector<std::size_t> counts;
  for (const Parts::Part& part : sent->list()) counts.push_back(part.count / element_size);
  lists->input_parts = counts;
  return lists;
}

std::shared_ptr<const detail::RankLists> lists_of(Collective what, const Parts* sent,
                                                  const Parts* received, std::size_t element_size) {
  if (sent == nullptr && received == nullptr) return nullptr;
  const bool is_in_place = what == Collective::alltoallv && sent == nullptr;
  return share_lists(is_in_place ? received : sent, received, element_size);
}

/// A collective, in terms of packed bytes.
struct Collecting {
  using Result = void;

  Collecting(Comm& its_comm, Collective its_kind, int its_root = 0)
      : comm{its_comm}, what{its_kind}, root{its_root} {
    if (root != 0) check_rank(root, comm.size, "the root", MPI_ERR_ROOT);
  }

  [[nodiscard]] bool is_root() const { return comm.rank == root; }
  [[nodiscard]] MutableView own_part(const Packed& all) const {
    return all.part(comm.rank, comm.size);
  }

  /// Prepares both buffers. Copies the input if they interleave, which Halyard would refuse.
  void use_both() {
    if (overlaps(in, out)) [[unlikely]]
      in.use_copy();
    in.load();
    input = in.view();
    output = out.view();
  }

  /// The input is the output, or with `only_own_part` this rank's part of it.
  void work_in_place(bool only_own_part) {
    out.load();
    output = out.view();
    input = only_own_part ? own_part(out) : output;
  }

  static bool has_peer() { return true; }

  detail::CollectiveDescriptor prepare() {
    return {.target = comm.target,
            .what = what,
            .input = {input, reducing.element},
            .output = {output, reducing.element},
            .reduction = reducing.reduction(),
            .root = root,
            .lists = lists_of(what, in.parts(), out.parts(), reducing.element.size)};
  }

  void finish(const detail::RequestOf<Result>& request, MPI_Status* /*status*/) const {
    check(request.error);
    out.store();
  }

  static FinalizePolicy finalize_policy() { return FinalizePolicy::nothing; }

  Comm& comm;
  Collective what;
  int root;
  Reducing reducing;
  Packed in;
  Packed out;
  ConstView input;
  MutableView output;
};

// These return a function that packs a buffer with a part per rank, called only if it is used.

auto even(const void* buffer, MPI_Count count, MPI_Datatype type) {
  return [=](int ranks) { return Packed{buffer, times(checked_count(count), ranks), type}; };
}

auto uneven(const void* buffer, Numbers counts, Numbers offsets, MPI_Datatype type) {
  return [=](int ranks) {
    std::vector<Data> parts;
    parts.reserve(static_cast<std::size_t>(ranks));
    for (int rank = 0; rank < ranks; ++rank) {
      Data& part = parts.emplace_back(Data::of(buffer, counts[rank], type));
      part.address = plus(part.address, times(offsets[rank], part.type->extent()));
    }
    return Packed::of_parts(std::move(parts));
  };
}

auto mixed(const void* buffer, Numbers counts, Numbers offsets, const MPI_Datatype* types) {
  return [=](int ranks) {
    std::vector<Data> parts;
    for (int rank = 0; MPI_Datatype type : array_of(types, ranks)) {
      // The offsets may be addresses, and a part with no elements need not have a type.
      const MPI_Aint address = plus(reinterpret_cast<MPI_Aint>(buffer), offsets[rank]);
      const MPI_Count count = counts[rank++];
      parts.push_back(
          Data::of(reinterpret_cast<void*>(address), count, count == 0 ? MPI_BYTE : type));
    }
    Packed packed = Packed::of_parts(std::move(parts));
    packed.use_copy();  // The parts may lie in memory of several kinds.
    return packed;
  };
}

void require_same_size(ConstView sent, ConstView received) {
  if (sent.size() == received.size()) return;
  fail(sent.size() > received.size() ? MPI_ERR_TRUNCATE : MPI_ERR_COUNT, "this rank sends itself ",
       sent.size(), " bytes, but receives ", received.size());
}

Collecting gathering(Collecting call, const void* buffer, MPI_Count count, MPI_Datatype type,
                     auto all) {
  const bool receives =
      call.is_root() || call.what == Collective::allgather || call.what == Collective::allgatherv;
  if (receives) call.out = all(call.comm.size);
  if (receives && buffer == MPI_IN_PLACE) {
    call.work_in_place(true);
    return call;
  }
  call.in = {buffer, count, type};
  call.use_both();
  if (receives) require_same_size(call.input, call.own_part(call.out));
  return call;
}

Collecting scattering(Collecting call, auto all, void* buffer, MPI_Count count, MPI_Datatype type) {
  if (call.is_root()) call.in = all(call.comm.size);
  const bool is_in_place = call.is_root() && buffer == MPI_IN_PLACE;
  if (!is_in_place) call.out = {buffer, count, type};
  call.use_both();
  if (is_in_place) call.output = call.own_part(call.in);
  if (call.is_root()) require_same_size(call.own_part(call.in), call.output);
  return call;
}

Collecting swapping(Collecting call, const void* buffer, auto sent, auto received) {
  call.out = received(call.comm.size);
  if (buffer == MPI_IN_PLACE) {
    call.work_in_place(false);
    return call;
  }
  call.in = sent(call.comm.size);
  call.use_both();
  require_same_size(call.own_part(call.in), call.own_part(call.out));
  return call;
}

Collecting reducing_whole(Collecting call, const void* input, void* output, MPI_Count count,
                          MPI_Datatype type, MPI_Op op) {
  call.reducing = {op, type};
  const bool receives = call.what == Collective::reduce
                            ? call.is_root()
                            : call.what != Collective::exscan || call.comm.rank != 0;
  if (receives) call.out = call.reducing.packed(output, count);
  if (receives && input == MPI_IN_PLACE) {
    call.work_in_place(false);
    return call;
  }
  const bool reads_output = input == MPI_IN_PLACE && call.what == Collective::exscan;
  call.in = call.reducing.packed(reads_output ? output : input, count);
  call.use_both();
  return call;
}

/// In place, MPI puts the result at the start of the input, so it goes through a copy.
Collecting scattering_result(Collecting call, void* output, MPI_Count count) {
  call.out = call.reducing.packed(output, count);
  if (overlaps(call.in, call.out)) call.out.use_copy();
  call.use_both();
  return call;
}

constexpr auto barrier = [](MPI_Comm comm) {
  return Collecting{comm_of(comm), Collective::barrier};
};

constexpr auto broadcast = [](void* buffer, MPI_Count count, MPI_Datatype type, int root,
                              MPI_Comm comm) {
  Collecting call{comm_of(comm), Collective::broadcast, root};
  Packed& data = call.is_root() ? call.in : call.out;
  data = {buffer, count, type};
  call.in.load();
  call.input = call.output = data.view();
  return call;
};

constexpr auto gather = [](const void* input, MPI_Count count, MPI_Datatype type, void* output,
                           MPI_Count each, MPI_Datatype output_type, int root, MPI_Comm comm) {
  return gathering({comm_of(comm), Collective::gather, root}, input, count, type,
                   even(output, each, output_type));
};

constexpr auto gatherv = [](const void* input, MPI_Count count, MPI_Datatype type, void* output,
                            Numbers counts, Numbers offsets, MPI_Datatype output_type, int root,
                            MPI_Comm comm) {
  return gathering({comm_of(comm), Collective::gatherv, root}, input, count, type,
                   uneven(output, counts, offsets, output_type));
};

constexpr auto allgather = [](const void* input, MPI_Count count, MPI_Datatype type, void* output,
                              MPI_Count each, MPI_Datatype output_type, MPI_Comm comm) {
  return gathering({comm_of(comm), Collective::allgather}, input, count, type,
                   even(output, each, output_type));
};

constexpr auto allgatherv = [](const void* input, MPI_Count count, MPI_Datatype type, void* output,
                               Numbers counts, Numbers offsets, MPI_Datatype output_type,
                               MPI_Comm comm) {
  return gathering({comm_of(comm), Collective::allgatherv}, input, count, type,
                   uneven(output, counts, offsets, output_type));
};

constexpr auto scatter = [](const void* input, MPI_Count each, MPI_Datatype input_type,
                            void* output, MPI_Count count, MPI_Datatype type, int root,
                            MPI_Comm comm) {
  return scattering({comm_of(comm), Collective::scatter, root}, even(input, each, input_type),
                    output, count, type);
};

constexpr auto scatterv = [](const void* input, Numbers counts, Numbers offsets,
                             MPI_Datatype input_type, void* output, MPI_Count count,
                             MPI_Datatype type, int root, MPI_Comm comm) {
  return scattering({comm_of(comm), Collective::scatterv, root},
                    uneven(input, counts, offsets, input_type), output, count, type);
};

constexpr auto alltoall = [](const void* input, MPI_Count input_count, MPI_Datatype input_type,
                             void* output, MPI_Count count, MPI_Datatype type, MPI_Comm comm) {
  return swapping({comm_of(comm), Collective::alltoall}, input,
                  even(input, input_count, input_type), even(output, count, type));
};

constexpr auto alltoallv = [](const void* input, Numbers input_counts, Numbers input_offsets,
                              MPI_Datatype input_type, void* output, Numbers counts,
                              Numbers offsets, MPI_Datatype type, MPI_Comm comm) {
  return swapping({comm_of(comm), Collective::alltoallv}, input,
                  uneven(input, input_counts, input_offsets, input_type),
                  uneven(output, counts, offsets, type));
};

constexpr auto alltoallw = [](const void* input, Numbers input_counts, Numbers input_offsets,
                              const MPI_Datatype* input_types, void* output, Numbers counts,
                              Numbers offsets, const MPI_Datatype* types, MPI_Comm comm) {
  return swapping({comm_of(comm), Collective::alltoallv}, input,
                  mixed(input, input_counts, input_offsets, input_types),
                  mixed(output, counts, offsets, types));
};

constexpr auto reduce = [](const void* input, void* output, MPI_Count count, MPI_Datatype type,
                           MPI_Op op, int root, MPI_Comm comm) {
  return reducing_whole({comm_of(comm), Collective::reduce, root}, input, output, count, type, op);
};

template <Collective what>
constexpr auto reduce_for_all = [](const void* input, void* output, MPI_Count count,
                                   MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  // NOLINTNEXTLINE(modernize-avoid-c-style-cast): it takes the template argument for one
  return reducing_whole({comm_of(comm), what}, input, output, count, type, op);
};

constexpr auto reduce_scatter_block = [](const void* input, void* output, MPI_Count each,
                                         MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  Collecting call{comm_of(comm), Collective::reduce_scatter};
  call.reducing = {op, type};
  call.in = call.reducing.packed(input == MPI_IN_PLACE ? output : input,
                                 times(checked_count(each), call.comm.size));
  return scattering_result(std::move(call), output, each);
};

constexpr auto reduce_scatter = [](const void* input, void* output, Numbers counts,
                                   MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  Collecting call{comm_of(comm), Collective::reduce_scatterv};
  call.reducing = {op, type};
  std::vector<Data> parts;
  MPI_Aint offset = 0;
  for (int rank = 0; rank < call.comm.size; ++rank) {
    Data& part = parts.emplace_back(
        call.reducing.data(input == MPI_IN_PLACE ? output : input, counts[rank]));
    part.address += std::exchange(offset, plus(offset, times(part.count, part.type->extent())));
  }
  const bool has_gaps = !parts.front().type->is_contiguous(2);
  call.in = Packed::of_parts(std::move(parts));
  if (has_gaps) call.in.use_copy();
  const MPI_Count own = counts[call.comm.rank];
  return scattering_result(std::move(call), output, own);
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define HALYARD_MPI_FORMS(name, nonblocking_name, make) \
  constexpr auto name = blocking<make>;                 \
  constexpr auto nonblocking_name = nonblocking<make>
// NOLINTEND(bugprone-macro-parentheses)

HALYARD_MPI_FORMS(Barrier, Ibarrier, barrier);
HALYARD_MPI_FORMS(Bcast, Ibcast, broadcast);
HALYARD_MPI_FORMS(Gather, Igather, gather);
HALYARD_MPI_FORMS(Gatherv, Igatherv, gatherv);
HALYARD_MPI_FORMS(Scatter, Iscatter, scatter);
HALYARD_MPI_FORMS(Scatterv, Iscatterv, scatterv);
HALYARD_MPI_FORMS(Allgather, Iallgather, allgather);
HALYARD_MPI_FORMS(Allgatherv, Iallgatherv, allgatherv);
HALYARD_MPI_FORMS(Alltoall, Ialltoall, alltoall);
HALYARD_MPI_FORMS(Alltoallv, Ialltoallv, alltoallv);
HALYARD_MPI_FORMS(Alltoallw, Ialltoallw, alltoallw);
HALYARD_MPI_FORMS(Reduce, Ireduce, reduce);
HALYARD_MPI_FORMS(Allreduce, Iallreduce, reduce_for_all<Collective::allreduce>);
HALYARD_MPI_FORMS(Scan, Iscan, reduce_for_all<Collective::scan>);
HALYARD_MPI_FORMS(Exscan, Iexscan, reduce_for_all<Collective::exscan>);
HALYARD_MPI_FORMS(Reduce_scatter, Ireduce_scatter, reduce_scatter);
HALYARD_MPI_FORMS(Reduce_scatter_block, Ireduce_scatter_block, reduce_scatter_block);

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT_HOT(HALYARD_MPI_COLLECTIVES)
