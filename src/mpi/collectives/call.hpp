#pragma once

#include "communicator/inter_collective.hpp"
#include "mpi/collectives/aliasing.hpp"
#include "mpi/collectives/reducing.hpp"
#include "mpi/messages/request.hpp"

namespace halyard::mpi::collecting {

using detail::Collective;

static_assert(detail::InterCollectiveDescriptor::kOwnRoot == MPI_ROOT &&
              detail::InterCollectiveDescriptor::kBystander == MPI_PROC_NULL);

std::shared_ptr<const detail::RankLists> share_lists(const Parts* sent, const Parts* received,
                                                     std::size_t element_size);

inline std::shared_ptr<const detail::RankLists> lists_of(Collective what, const Parts* sent,
                                                         const Parts* received,
                                                         std::size_t element_size) {
  if (sent == nullptr && received == nullptr) return nullptr;
  const bool is_in_place = what == Collective::alltoallv && sent == nullptr;
  return share_lists(is_in_place ? received : sent, received, element_size);
}

/// Returns `sent`, loaded, and as a copy if the two interleave. Throws if they overlap.
Packed kept_apart(Packed sent, Footprint received);

/// A communicator whose kind is known.
template <bool kIsInter>
struct On {
  Comm& comm;
};

/// A collective, in terms of packed bytes.
template <bool kIsInter>
struct Call {
  using Result = void;

  Call(On<kIsInter> on, Collective its_kind, int its_root = 0)
      : comm{on.comm}, what{its_kind}, root{its_root} {
    if (root != 0 && !is_in_roots_group()) check_rank(root, peers(), "the root", MPI_ERR_ROOT);
  }

  [[nodiscard]] int peers() const { return kIsInter ? comm.peers : comm.size; }
  [[nodiscard]] bool is_root() const { return root == (kIsInter ? int{MPI_ROOT} : comm.rank); }
  /// Such a rank of an inter-communicator has no part of its own to send or to receive.
  [[nodiscard]] bool is_in_roots_group() const {
    return kIsInter && (root == MPI_ROOT || root == MPI_PROC_NULL);
  }
  static bool is_in_place(const void* buffer) { return !kIsInter && buffer == MPI_IN_PLACE; }

  [[nodiscard]] MutableView own_part(const Packed& all) const {
    return all.part(comm.rank, comm.size);
  }

  /// Prepares both buffers. Copies the input if they interleave, which Halyard would refuse.
  void use_both() {
    if (overlaps(in, out) || in.has_copy() || out.has_copy()) [[unlikely]] {
      in = kept_apart(std::move(in), out);
    }
    input = in.view();
    output = out.view();
  }

  /// For MPI_IN_PLACE where the result is not this rank's part of the input.
  void overwrite_input() {
    if (overlaps(in, out)) out.use_copy();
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

  /// Packs what the program has written since. With no `in`, the input is in the output.
  void load_again() const {
    if (!input.empty()) (in.view().empty() ? out : in).load();
  }

  static bool has_peer() { return true; }

  auto prepare() {
    if constexpr (kIsInter) {
      return detail::InterCollectiveDescriptor{describe(comm.target), comm.first_peer, comm.peers};
    } else {
      return describe(comm.intra_target);
    }
  }

  detail::CollectiveDescriptor describe(detail::Object* target) {
    return {.target = target,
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

template <auto make, class Use, class... Arguments>
[[gnu::noinline]] void use_between_groups(Use use, MPI_Comm handle, Arguments... arguments) {
  use(make(On<true>{comm_of(handle)}, arguments...));
}

/// Gives `use` the call that `make` builds from the `kCount` arguments before the communicator.
template <auto make, std::size_t kCount, class Use, class Tuple>
void make_and_use(Use use, const Tuple& all) {
  [&]<std::size_t... index>(std::index_sequence<index...>) {
    Comm& comm = *communicators[std::get<kCount>(all)];
    if (comm.intra_target == nullptr) [[unlikely]]
      return use_between_groups<make>(use, std::get<kCount>(all), std::get<index>(all)...);
    use(make(On<false>{comm}, std::get<index>(all)...));
  }(std::make_index_sequence<kCount>{});
}

}  // namespace halyard::mpi::collecting
