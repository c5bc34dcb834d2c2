#pragma once

#include "mpi/collectives/call.hpp"

// Makes a `Call` of each collective's arguments, for all its forms.

namespace halyard::mpi::collecting {

// These return a function that packs a buffer with a part per rank, called only if it is used.

inline auto even(const void* buffer, MPI_Count count, MPI_Datatype type) {
  return [=](int ranks) { return Packed{buffer, times(checked_count(count), ranks), type}; };
}

inline auto uneven(const void* buffer, Numbers counts, Numbers offsets, MPI_Datatype type) {
  return [=](int ranks) {
    std::vector<Data> parts;
    parts.reserve(static_cast<std::size_t>(ranks));
    for (int rank = 0; rank < ranks; ++rank) {
      Data& part = parts.emplace_back(Data::of(buffer, counts[rank], type));
      part.address = plus(part.address, times(offsets[rank], part.type->extent()));
    }
    return Packed::of_parts(parts);
  };
}

inline auto mixed(const void* buffer, Numbers counts, Numbers offsets, const MPI_Datatype* types) {
  return [=](int ranks) {
    std::vector<Data> parts;
    for (int rank = 0; MPI_Datatype type : array_of(types, ranks)) {
      // The offsets may be addresses, and a part with no elements need not have a type.
      const MPI_Aint address = plus(reinterpret_cast<MPI_Aint>(buffer), offsets[rank]);
      const MPI_Count count = counts[rank++];
      parts.push_back(
          Data::of(reinterpret_cast<void*>(address), count, count == 0 ? MPI_BYTE : type));
    }
    Packed packed = Packed::of_parts(parts);
    packed.use_copy();  // The parts may lie in memory of several kinds.
    return packed;
  };
}

inline void require_same_size(ConstView sent, ConstView received) {
  if (sent.size() == received.size()) return;
  fail(sent.size() > received.size() ? MPI_ERR_TRUNCATE : MPI_ERR_COUNT, "this rank sends itself ",
       sent.size(), " bytes, but receives ", received.size());
}

template <bool kIsInter>
Call<kIsInter> gathering(Call<kIsInter> call, const void* buffer, MPI_Count count,
                         MPI_Datatype type, auto all) {
  const bool receives =
      call.is_root() || call.what == Collective::allgather || call.what == Collective::allgatherv;
  if (receives) call.out = all(call.peers());
  if (receives && call.is_in_place(buffer)) {
    call.work_in_place(true);
    return call;
  }
  if (!call.is_in_roots_group()) call.in = {buffer, count, type};
  call.use_both();
  if (receives && !kIsInter) require_same_size(call.input, call.own_part(call.out));
  return call;
}

template <bool kIsInter>
Call<kIsInter> scattering(Call<kIsInter> call, auto all, void* buffer, MPI_Count count,
                          MPI_Datatype type) {
  if (call.is_root()) call.in = all(call.peers());
  const bool is_in_place = call.is_root() && call.is_in_place(buffer);
  if (!is_in_place && !call.is_in_roots_group()) call.out = {buffer, count, type};
  call.use_both();
  if (is_in_place) call.output = call.own_part(call.in);
  if (call.is_root() && !kIsInter) require_same_size(call.own_part(call.in), call.output);
  return call;
}

template <bool kIsInter>
Call<kIsInter> swapping(Call<kIsInter> call, const void* buffer, auto sent, auto received) {
  call.out = received(call.peers());
  if (call.is_in_place(buffer)) {
    call.work_in_place(false);
    return call;
  }
  call.in = sent(call.peers());
  call.use_both();
  if (!kIsInter && (call.in.parts() != nullptr || call.input.size() != call.output.size()))
    require_same_size(call.own_part(call.in), call.own_part(call.out));
  return call;
}

template <bool kIsInter>
Call<kIsInter> reducing_whole(Call<kIsInter> call, const void* input, void* output, MPI_Count count,
                              MPI_Datatype type, MPI_Op op) {
  if (kIsInter && (call.what == Collective::scan || call.what == Collective::exscan))
    fail(MPI_ERR_COMM, "a scan takes no inter-communicator");
  if (call.is_in_roots_group() && !call.is_root()) return call;
  call.reducing = {op, type};
  const bool receives = call.what == Collective::reduce
                            ? call.is_root()
                            : call.what != Collective::exscan || call.comm.rank != 0;
  if (receives) call.out = call.reducing.packed(output, count);
  if (receives && call.is_in_place(input)) {
    call.work_in_place(false);
    return call;
  }
  const bool reads_output = input == MPI_IN_PLACE && call.what == Collective::exscan;
  if (!call.is_in_roots_group())
    call.in = call.reducing.packed(reads_output ? output : input, count);
  call.use_both();
  return call;
}

template <bool kIsInter>
Call<kIsInter> scattering_result(Call<kIsInter> call, const void* input, void* output,
                                 MPI_Count count) {
  call.out = call.reducing.packed(output, count);
  call.is_in_place(input) ? call.overwrite_input() : call.use_both();
  return call;
}

inline constexpr auto barrier = [](auto on) { return Call{on, Collective::barrier}; };

inline constexpr auto broadcast = [](auto on, void* buffer, MPI_Count count, MPI_Datatype type,
                                     int root) {
  Call call{on, Collective::broadcast, root};
  Packed& data = call.is_root() ? call.in : call.out;
  if (call.is_root() || !call.is_in_roots_group()) data = {buffer, count, type};
  call.in.load();
  call.input = call.output = data.view();
  return call;
};

inline constexpr auto gather = [](auto on, const void* input, MPI_Count count, MPI_Datatype type,
                                  void* output, MPI_Count each, MPI_Datatype output_type,
                                  int root) {
  return gathering(Call{on, Collective::gather, root}, input, count, type,
                   even(output, each, output_type));
};

inline constexpr auto gatherv = [](auto on, const void* input, MPI_Count count, MPI_Datatype type,
                                   void* output, Numbers counts, Numbers offsets,
                                   MPI_Datatype output_type, int root) {
  return gathering(Call{on, Collective::gatherv, root}, input, count, type,
                   uneven(output, counts, offsets, output_type));
};

inline constexpr auto allgather = [](auto on, const void* input, MPI_Count count, MPI_Datatype type,
                                     void* output, MPI_Count each, MPI_Datatype output_type) {
  return gathering(Call{on, Collective::allgather}, input, count, type,
                   even(output, each, output_type));
};

inline constexpr auto allgatherv = [](auto on, const void* input, MPI_Count count,
                                      MPI_Datatype type, void* output, Numbers counts,
                                      Numbers offsets, MPI_Datatype output_type) {
  return gathering(Call{on, Collective::allgatherv}, input, count, type,
                   uneven(output, counts, offsets, output_type));
};

inline constexpr auto scatter = [](auto on, const void* input, MPI_Count each,
                                   MPI_Datatype input_type, void* output, MPI_Count count,
                                   MPI_Datatype type, int root) {
  return scattering(Call{on, Collective::scatter, root}, even(input, each, input_type), output,
                    count, type);
};

inline constexpr auto scatterv = [](auto on, const void* input, Numbers counts, Numbers offsets,
                                    MPI_Datatype input_type, void* output, MPI_Count count,
                                    MPI_Datatype type, int root) {
  return scattering(Call{on, Collective::scatterv, root},
                    uneven(input, counts, offsets, input_type), output, count, type);
};

inline constexpr auto alltoall = [](auto on, const void* input, MPI_Count input_count,
                                    MPI_Datatype input_type, void* output, MPI_Count count,
                                    MPI_Datatype type) {
  return swapping(Call{on, Collective::alltoall}, input, even(input, input_count, input_type),
                  even(output, count, type));
};

inline constexpr auto alltoallv = [](auto on, const void* input, Numbers input_counts,
                                     Numbers input_offsets, MPI_Datatype input_type, void* output,
                                     Numbers counts, Numbers offsets, MPI_Datatype type) {
  return swapping(Call{on, Collective::alltoallv}, input,
                  uneven(input, input_counts, input_offsets, input_type),
                  uneven(output, counts, offsets, type));
};

inline constexpr auto alltoallw = [](auto on, const void* input, Numbers input_counts,
                                     Numbers input_offsets, const MPI_Datatype* input_types,
                                     void* output, Numbers counts, Numbers offsets,
                                     const MPI_Datatype* types) {
  return swapping(Call{on, Collective::alltoallv}, input,
                  mixed(input, input_counts, input_offsets, input_types),
                  mixed(output, counts, offsets, types));
};

inline constexpr auto reduce = [](auto on, const void* input, void* output, MPI_Count count,
                                  MPI_Datatype type, MPI_Op op, int root) {
  return reducing_whole(Call{on, Collective::reduce, root}, input, output, count, type, op);
};

template <Collective what>
inline constexpr auto reduce_for_all =
    [](auto on, const void* input, void* output, MPI_Count count, MPI_Datatype type, MPI_Op op) {
      // NOLINTNEXTLINE(modernize-avoid-c-style-cast): it takes the template argument for one
      return reducing_whole(Call{on, what}, input, output, count, type, op);
    };

inline constexpr auto reduce_scatter_block = [](auto on, const void* input, void* output,
                                                MPI_Count each, MPI_Datatype type, MPI_Op op) {
  Call call{on, Collective::reduce_scatter};
  call.reducing = {op, type};
  call.in = call.reducing.packed(call.is_in_place(input) ? output : input,
                                 times(checked_count(each), call.comm.size));
  return scattering_result(std::move(call), input, output, each);
};

inline constexpr auto reduce_scatter = [](auto on, const void* input, void* output, Numbers counts,
                                          MPI_Datatype type, MPI_Op op) {
  Call call{on, Collective::reduce_scatterv};
  call.reducing = {op, type};
  std::vector<Data> parts;
  MPI_Aint offset = 0;
  for (int rank = 0; rank < call.comm.size; ++rank) {
    Data& part = parts.emplace_back(
        call.reducing.data(call.is_in_place(input) ? output : input, counts[rank]));
    part.address += std::exchange(offset, plus(offset, times(part.count, part.type->extent())));
  }
  const bool has_gaps = !parts.front().type->is_contiguous(2);
  call.in = Packed::of_parts(parts);
  if (has_gaps) call.in.use_copy();
  const MPI_Count own = counts[call.comm.rank];
  return scattering_result(std::move(call), input, output, own);
};

}  // namespace halyard::mpi::collecting

/// Calls `F` with each collective's name, that of its non-blocking form, and its maker above.
#define HALYARD_MPI_EACH_COLLECTIVE(F)                                    \
  F(Barrier, Ibarrier, barrier)                                           \
  F(Bcast, Ibcast, broadcast)                                             \
  F(Gather, Igather, gather)                                              \
  F(Gatherv, Igatherv, gatherv)                                           \
  F(Scatter, Iscatter, scatter)                                           \
  F(Scatterv, Iscatterv, scatterv)                                        \
  F(Allgather, Iallgather, allgather)                                     \
  F(Allgatherv, Iallgatherv, allgatherv)                                  \
  F(Alltoall, Ialltoall, alltoall)                                        \
  F(Alltoallv, Ialltoallv, alltoallv)                                     \
  F(Alltoallw, Ialltoallw, alltoallw)                                     \
  F(Reduce, Ireduce, reduce)                                              \
  F(Allreduce, Iallreduce, reduce_for_all<detail::Collective::allreduce>) \
  F(Scan, Iscan, reduce_for_all<detail::Collective::scan>)                \
  F(Exscan, Iexscan, reduce_for_all<detail::Collective::exscan>)          \
  F(Reduce_scatter, Ireduce_scatter, reduce_scatter)                      \
  F(Reduce_scatter_block, Ireduce_scatter_block, reduce_scatter_block)
