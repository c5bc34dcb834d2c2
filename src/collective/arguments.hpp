#pragma once

#include <halyard/collective/detail/descriptors.hpp>

#include "collective/call.hpp"
#include "collective/signature.hpp"
#include "core/text.hpp"
#include "memory/measure.hpp"

// The checks of a collective's arguments, for all callers. They are inline, so that the compiler
// can drop those that a known collective does not need.

namespace halyard::collective {

// Throws `bad_argument`. Takes values, so that the caller's variables can stay in registers.
template <class... Words>
// NOLINTNEXTLINE(performance-unnecessary-value-param)
[[noreturn, gnu::cold, gnu::noinline]] void refuse(Words... words) {
  throw system_error{Error::bad_argument, concat(words...)};
}

void require_usable_if_unusual(ConstView memory, const char* name);
void require_disjoint(std::span<const Parts::Part> parts);
[[noreturn]] void refuse_types(ElementType input, ElementType output);
[[noreturn]] void refuse_reduction(std::uint8_t code, ElementType type);

/// One rank's side of a `permute`.
struct OwnRoutes {
  int source = kNobody;
  int target = kNobody;
  std::uint32_t digest = 0;
};

OwnRoutes read_routes(std::span<const Route> routes, int own_rank, int ranks);

/// The signature of a call, without the digest of a `permute`'s routes.
inline Signature signature_of(detail::Collective what, const Call& call) {
  Signature signature{.bytes = call.uneven ? 0 : call.bytes,
                      .root = static_cast<std::uint32_t>(call.root),
                      .what = what};
  if (!call.reduces()) return signature;
  const ElementType type = call.reducer.element_type();
  signature.element_size = type.size;
  signature.scalar = type.scalar;
  signature.located = type.located ? 1 : 0;
  signature.reduction = call.reducer.code();
  return signature;
}

inline void require_sound(ConstView memory, const char* name) {
  if (!is_plain(memory)) [[unlikely]]
    require_usable_if_unusual(memory, name);
}

inline void require_whole_elements(std::size_t bytes, std::uint32_t size, const char* name) {
  if (size == 0 || bytes % size != 0) refuse("the ", name, " is not a whole number of elements");
}

// Only numbers are checked for equal types: bytes and structures may be parts of another type.
inline bool holds_numbers(ConstView memory, ElementType type) {
  return !memory.empty() && type.size > 1 && type.scalar != Scalar::other;
}

/// Checks a descriptor, and fills a call that has only its rank and size. The call points into the
/// descriptor. Throws `bad_argument`, or what `require_usable` does.
class ArgumentReader {
  using Collective = detail::Collective;

 public:
  /// `what` repeats `descriptor.what`, so that a caller can pass it as a constant.
  ArgumentReader(Collective what, const detail::CollectiveDescriptor& descriptor, Call& call)
      : what_{what},
        descriptor_{descriptor},
        call_{call},
        input_{descriptor.input.view()},
        output_{descriptor.output.view()},
        ranks_{static_cast<std::size_t>(call.size)} {}

  Signature read() {
    require_sound(input_, "input");
    require_whole_elements(input_.size(), input_type_.size, "input");
    if (output_.data() != input_.data() || output_.size() != input_.size() ||
        output_.kind() != input_.kind())
      require_sound(output_, "output");
    if (output_.size() != input_.size() || output_type_ != input_type_)
      require_whole_elements(output_.size(), output_type_.size, "output");
    require_rank(descriptor_.root, call_.size, "the root");
    call_.root = descriptor_.root;
    call_.input = static_cast<const std::byte*>(input_.data());
    call_.output = static_cast<std::byte*>(output_.data());
    read_buffers();
    if (call_.reduces()) {
      read_reduction();
    } else if (holds_numbers(input_, input_type_) && holds_numbers(output_, output_type_)) {
      require_one_type();
    }
    if (call_.uneven && call_.outputs.total() != 0)
      require_disjoint(descriptor_.lists->output_parts.list());
    Signature signature = signature_of(what_, call_);
    signature.root += routes_digest_;
    return signature;
  }

 private:
  void read_buffers() {
    using enum Collective;
    const Collective what = what_;
    call_.uneven = what == gatherv || what == scatterv || what == allgatherv || what == alltoallv ||
                   what == reduce_scatterv;
    switch (what) {
      case broadcast:
        return read_whole(Pattern::broadcast, true);
      case reduce:
        return read_whole(Pattern::reduce, call_.is_root());
      case allreduce:
        return read_whole(Pattern::allreduce, true);
      case scan:
        return read_whole(Pattern::scan, true);
      case exscan:
        return read_whole(Pattern::exscan, call_.rank != 0);
      case permute:
        return read_permute();
      case gather:
      case gatherv:
        return read_gathering(Pattern::gather, call_.is_root());
      case allgather:
      case allgatherv:
        return read_gathering(Pattern::allgather, true);
      case scatter:
      case scatterv:
        return read_scattering(Pattern::scatter, call_.is_root());
      case reduce_scatter:
      case reduce_scatterv:
        return read_scattering(Pattern::reduce_scatter, true);
      case alltoall:
      case alltoallv:
        return read_alltoall();
      default:
        call_.pattern = Pattern::barrier;
    }
  }

  void read_whole(Pattern pattern, bool has_output) {
    call_.pattern = pattern;
    call_.bytes = input_.size();
    uses_output_ = has_output;
    if (!has_output) return;
    require_size("output", output_.size(), input_.size());
    require_apart_unless(call_.input == call_.output);
  }

  void read_permute() {
    const OwnRoutes routes = read_routes(descriptor_.lists->routes.list(), call_.rank, call_.size);
    call_.source = routes.source;
    call_.target = routes.target;
    routes_digest_ = routes.digest;
    read_whole(Pattern::permute, true);
  }

  void read_gathering(Pattern pattern, bool has_output) {
    call_.pattern = pattern;
    call_.bytes = input_.size();
    if (!has_output) return;
    call_.outputs = partition_of(output_, output_type_, &detail::RankLists::output_parts, "output");
    const ByteRange own = call_.outputs.of(call_.rank);
    require_size("input", input_.size(), own.size);
    require_apart_unless(call_.input == call_.output + own.offset);
  }

  void read_scattering(Pattern pattern, bool has_input) {
    call_.pattern = pattern;
    call_.bytes = output_.size();
    if (!has_input) return;
    call_.inputs = partition_of(input_, input_type_, &detail::RankLists::input_parts, "input");
    const ByteRange own = call_.inputs.of(call_.rank);
    require_size("output", output_.size(), own.size);
    require_apart_unless(call_.output == call_.input + own.offset);
    if (call_.uneven && call_.reduces()) require_packed();
  }

  void read_alltoall() {
    call_.pattern = Pattern::alltoall;
    call_.bytes = input_.size() / ranks_;
    call_.inputs = partition_of(input_, input_type_, &detail::RankLists::input_parts, "input");
    call_.outputs = partition_of(output_, output_type_, &detail::RankLists::output_parts, "output");
    require_size("output's own part", call_.outputs.of(call_.rank).size,
                 call_.inputs.of(call_.rank).size);
    bool same = call_.input == call_.output;
    for (int rank = 0; same && call_.uneven && rank < call_.size; ++rank) {
      const ByteRange from = call_.inputs.of(rank);
      const ByteRange to = call_.outputs.of(rank);
      same = from.offset == to.offset && from.size == to.size;
    }
    require_apart_unless(same);
  }

  Partition partition_of(ConstView memory, ElementType type, Parts detail::RankLists::* list,
                         const char* name) const {
    const std::size_t total = memory.size();
    const std::size_t element_size = type.size;
    if (!call_.uneven) {
      if (total != ranks_ * call_.bytes || call_.bytes % element_size != 0) {
        refuse("the ", name, " has ", total, " bytes, which is not ", ranks_,
               " parts of whole elements and ", call_.bytes, " bytes");
      }
      return Partition::even(call_.bytes, total);
    }
    const Parts& parts = (*descriptor_.lists).*list;
    if (parts.list().size() != ranks_) {
      refuse("the ", name, " has ", parts.list().size(), " parts for ", ranks_, " ranks");
    }
    const std::size_t count = total / element_size;
    for (const Parts::Part& part : parts.list()) {
      if (part.offset <= count && part.count <= count - part.offset) continue;
      refuse("rank ", &part - parts.list().data(), "'s part does not lie within the ", count,
             " elements of the ", name);
    }
    return Partition::listed(parts.list(), element_size, total);
  }

  void require_packed() const {
    std::size_t end = 0;
    for (int rank = 0; rank < call_.size; ++rank) {
      if (call_.inputs.of(rank).offset != end) refuse("the parts do not follow each other");
      end += call_.inputs.of(rank).size;
    }
    require_size("input", input_.size(), end);
  }

  static void require_size(const char* name, std::size_t size, std::size_t expected) {
    if (size != expected) refuse("the ", name, " has ", size, " bytes instead of ", expected);
  }

  void require_apart_unless(bool in_place) const {
    if (!in_place && overlap(input_, output_))
      refuse("the input overlaps the output without being in place");
  }

  void require_one_type() const {
    if (input_type_ != output_type_) refuse_types(input_type_, output_type_);
  }

  void read_reduction() {
    const ElementType type = input_type_;
    if (uses_output_ && !output_.empty()) require_one_type();
    call_.reducer = Reducer{descriptor_.reduction, type};
    if (!call_.reducer) refuse_reduction(call_.reducer.code(), type);
  }

  Collective what_;
  const detail::CollectiveDescriptor& descriptor_;
  Call& call_;
  ConstView input_;
  MutableView output_;
  ElementType input_type_ = descriptor_.input.element_type();
  ElementType output_type_ = descriptor_.output.element_type();
  std::size_t ranks_;
  bool uses_output_ = true;
  std::uint32_t routes_digest_ = 0;
};

}  // namespace halyard::collective
