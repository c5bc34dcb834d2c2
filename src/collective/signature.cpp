#include "collective/signature.hpp"

#include <algorithm>
#include <halyard/collective/detail/descriptors.hpp>

#include "collective/reducer.hpp"
#include "core/text.hpp"

namespace halyard::collective {
namespace {

using detail::Collective;

bool is_any_of(Collective what, std::initializer_list<Collective> list) {
  return std::ranges::find(list, what) != list.end();
}

}  // namespace

std::optional<History::Difference> History::first_difference(const History& other) const {
  const std::uint64_t end = std::min(calls_, other.calls_);
  for (std::uint64_t call = end - std::min<std::uint64_t>(end, recent_.size()); call < end;
       ++call) {
    const std::optional<Signature> ours = find(call);
    const std::optional<Signature> theirs = other.find(call);
    if (ours && theirs && ours != theirs) return Difference{call, *ours, *theirs};
  }
  return std::nullopt;
}

const char* name_of(Collective what) {
  constexpr std::array names{"barrier",        "broadcast",       "reduce",
                             "allreduce",      "gather",          "gatherv",
                             "scatter",        "scatterv",        "allgather",
                             "allgatherv",     "alltoall",        "alltoallv",
                             "reduce_scatter", "reduce_scatterv", "scan",
                             "exscan",         "permute",         "dup",
                             "split",          "split_shared",    "allocate",
                             "fence",          "split_by_device", "make_window"};
  const auto index = static_cast<std::size_t>(what);
  return index < names.size() ? names[index] : "an unknown collective";
}

bool needs_all_ranks(Collective what) {
  using enum Collective;
  return what == barrier || what == allreduce || what == allgather || what == alltoall ||
         what == reduce_scatter || what >= dup;
}

std::string describe(const Signature& signature) {
  using enum Collective;
  const Collective what = signature.what;
  std::string text = name_of(what);
  if (signature.element_size != 0) {
    const ElementType type{signature.element_size, signature.scalar, signature.located != 0};
    text += what == reduce_scatterv ? " of " : concat(" of ", signature.bytes / type.size, ' ');
    text += concat(name_of(type), " with ", Reducer::name_of(signature.reduction));
  } else if (is_any_of(what, {broadcast, gather, scatter, allgather, alltoall, permute})) {
    text += concat(" of ", signature.bytes, " bytes");
  }
  if (is_any_of(what, {broadcast, reduce, gather, gatherv, scatter, scatterv})) {
    text += concat(" at root ", signature.root);
  }
  if (what == permute) text += concat(" by routes of checksum ", signature.root);
  return text;
}

}  // namespace halyard::collective
