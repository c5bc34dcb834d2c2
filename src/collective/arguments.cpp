#include "collective/arguments.hpp"

#include <algorithm>
#include <vector>

#include "core/text.hpp"
#include "memory/measure.hpp"

namespace halyard::collective {
namespace {

using detail::Collective;

template <class... Words>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const Words&... words) {
  throw system_error{Error::bad_argument, concat(words...)};
}

template <class Elements>
void require_sound(const Elements& elements, const char* name) {
  if (!is_valid(elements.view())) refuse("the ", name, " has a size but no address");
  if (check_piece(elements.view()) != kNoError) [[unlikely]]
    require_usable(elements.view(), concat("the ", name).c_str());
  const std::uint32_t size = elements.element_type().size;
  if (size == 0 || elements.view().size() % size != 0) {
    refuse("the ", name, " is not a whole number of elements");
  }
}

// Bytes and structures may well be parts of something else.
template <class Elements>
bool holds_numbers(const Elements& elements) {
  const ElementType type = elements.element_type();
  return !elements.view().empty() && type.size > 1 && type.scalar != Scalar::other;
}

void require_disjoint(std::span<const Parts::Part> parts) {
  const auto collide = [](const Parts::Part& first, const Parts::Part& next) {
    return first.offset + first.count > next.offset;
  };
  if (std::ranges::adjacent_find(parts, collide) == parts.end()) return;
  std::vector<Parts::Part> sorted{parts.begin(), parts.end()};
  std::erase_if(sorted, [](const Parts::Part& part) { return part.count == 0; });
  std::ranges::sort(sorted, {}, &Parts::Part::offset);
  if (std::ranges::adjacent_find(sorted, collide) != sorted.end())
    refuse("two parts of the output overlap");
}

/// Reads the request of one collective.
class Reader {
 public:
  Reader(const detail::CollectiveRequest& request, Call& call)
      : request_{request},
        call_{call},
        input_{request.input.view()},
        output_{request.output.view()},
        ranks_{static_cast<std::size_t>(call.size)} {}

  Signature read() {
    require_sound(request_.input, "input");
    require_sound(request_.output, "output");
    require_rank(request_.root, call_.size, "the root");
    call_.root = request_.root;
    call_.input = static_cast<const std::byte*>(input_.data());
    call_.output = static_cast<std::byte*>(output_.data());
    read_buffers();
    if (call_.reduces()) {
      read_reduction();
    } else if (holds_numbers(request_.input) && holds_numbers(request_.output)) {
      require_one_type();
    }
    if (call_.uneven && call_.outputs.total() != 0) require_disjoint(request_.output_parts.list());
    Signature signature = signature_of(request_.what, call_);
    signature.root += routes_digest_;
    return signature;
  }

 private:
  void read_buffers() {
    using enum Collective;
    const Collective what = request_.what;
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
        read_routes();
        return read_whole(Pattern::permute, true);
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

  void read_gathering(Pattern pattern, bool has_output) {
    call_.pattern = pattern;
    call_.bytes = input_.size();
    if (!has_output) return;
    call_.outputs = layout_of(request_.output, request_.output_parts, "output");
    const Extent own = call_.outputs.of(call_.rank);
    require_size("input", input_.size(), own.size);
    require_apart_unless(call_.input == call_.output + own.offset);
  }

  void read_scattering(Pattern pattern, bool has_input) {
    call_.pattern = pattern;
    call_.bytes = output_.size();
    if (!has_input) return;
    call_.inputs = layout_of(request_.input, request_.input_parts, "input");
    const Extent own = call_.inputs.of(call_.rank);
    require_size("output", output_.size(), own.size);
    require_apart_unless(call_.output == call_.input + own.offset);
    if (call_.uneven && call_.reduces()) require_packed();
  }

  void read_alltoall() {
    call_.pattern = Pattern::alltoall;
    call_.bytes = input_.size() / ranks_;
    call_.inputs = layout_of(request_.input, request_.input_parts, "input");
    call_.outputs = layout_of(request_.output, request_.output_parts, "output");
    require_size("output's own part", call_.outputs.of(call_.rank).size,
                 call_.inputs.of(call_.rank).size);
    bool same = call_.input == call_.output;
    for (int rank = 0; same && call_.uneven && rank < call_.size; ++rank) {
      const Extent from = call_.inputs.of(rank);
      const Extent to = call_.outputs.of(rank);
      same = from.offset == to.offset && from.size == to.size;
    }
    require_apart_unless(same);
  }

  template <class Elements>
  Layout layout_of(const Elements& elements, const Parts& parts, const char* name) const {
    const std::size_t total = elements.view().size();
    const std::size_t element_size = elements.element_type().size;
    if (!call_.uneven) {
      if (total != ranks_ * call_.bytes || call_.bytes % element_size != 0) {
        refuse("the ", name, " has ", total, " bytes, which is not ", ranks_,
               " parts of whole elements and ", call_.bytes, " bytes");
      }
      return Layout::even(call_.bytes, total);
    }
    if (parts.list().size() != ranks_) {
      refuse("the ", name, " has ", parts.list().size(), " parts for ", ranks_, " ranks");
    }
    const std::size_t count = total / element_size;
    for (const Parts::Part& part : parts.list()) {
      if (part.offset <= count && part.count <= count - part.offset) continue;
      refuse("rank ", &part - parts.list().data(), "'s part does not lie within the ", count,
             " elements of the ", name);
    }
    return Layout::listed(parts.list(), element_size, total);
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

  void read_routes() {
    enum Role : std::uint8_t { kSource = 1, kTarget = 2 };
    thread_local std::vector<std::uint8_t> roles;
    roles.assign(ranks_, 0);
    const auto take = [&](int rank, Role role, const char* name) {
      require_rank(rank, call_.size, name);
      std::uint8_t& taken = roles[static_cast<std::size_t>(rank)];
      if ((taken & role) != 0) refuse("rank ", rank, " is ", name, " twice");
      taken |= role;
    };
    for (const Route& route : request_.routes.list()) {
      take(route.source, kSource, "a source");
      take(route.target, kTarget, "a target");
      if (route.source == call_.rank) call_.target = route.target;
      if (route.target == call_.rank) call_.source = route.source;
      // A sum, because the order of the routes means nothing. The seed's own term would be zero.
      routes_digest_ += mix(UINT32_MAX, std::bit_cast<std::uint64_t>(route));
    }
  }

  void require_one_type() const {
    if (request_.input.element_type() == request_.output.element_type()) return;
    refuse("the input has ", name_of(request_.input.element_type()), ", but the output has ",
           name_of(request_.output.element_type()));
  }

  void read_reduction() {
    const ElementType type = request_.input.element_type();
    if (uses_output_ && !output_.empty()) require_one_type();
    call_.reducer = Reducer{request_.reduction, type};
    if (!call_.reducer) {
      refuse(Reducer::name_of(call_.reducer.code()), " is given ", name_of(type),
             ", which it cannot reduce");
    }
  }

  const detail::CollectiveRequest& request_;
  Call& call_;
  ConstView input_;
  MutableView output_;
  std::size_t ranks_;
  bool uses_output_ = true;
  std::uint32_t routes_digest_ = 0;
};

}  // namespace

Signature read_arguments(const detail::CollectiveRequest& request, Call& call) {
  return Reader{request, call}.read();
}

[[gnu::noinline]] void refuse_rank(int rank, int size, const char* role) {
  refuse(role, " is ", rank, ", but the ranks are 0 to ", size - 1);
}

}  // namespace halyard::collective
