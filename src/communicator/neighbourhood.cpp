// Divides the buffers of a neighbourhood's operations among the neighbours.

#include <halyard/collective/neighbourhood.hpp>
#include <utility>

#include "communicator/tagged.hpp"

namespace halyard {
namespace {

template <class Void>
detail::CachedVector<BasicView<Void>> divide_among(std::size_t neighbours, BasicElements<Void> all,
                                                   const Parts* parts, const char* name) {
  const BasicView<Void> memory = all.view();
  const std::uint32_t unit = all.element_type().size;
  if (!is_valid(memory)) collective::require_usable_if_unusual(memory, name);
  collective::require_whole_elements(memory.size(), unit, name);
  const std::size_t count = memory.size() / unit;
  if (parts != nullptr && parts->list().size() != neighbours) {
    collective::refuse("the ", name, " has ", parts->list().size(), " parts for ", neighbours,
                       " neighbours");
  }
  detail::CachedVector<BasicView<Void>> views;
  if (neighbours == 0) return views;
  const std::size_t each = count / neighbours;
  if (parts == nullptr && each * neighbours != count) {
    collective::refuse("the ", count, " elements of the ", name, " are not ", neighbours,
                       " equal parts");
  }
  views.reserve(neighbours);
  for (std::size_t i = 0; i < neighbours; ++i) {
    const Parts::Part part = parts != nullptr ? parts->list()[i] : Parts::Part{i * each, each};
    if (part.offset > count || part.count > count - part.offset)
      collective::refuse("part ", i, " does not lie within the ", count, " elements of the ", name);
    views.push_back(memory.subview(part.offset * unit, part.count * unit));
  }
  return views;
}

}  // namespace

Neighbourhood::Neighbourhood(Communicator communicator, std::vector<int> sources,
                             std::vector<int> destinations, int tag)
    : communicator_{std::move(communicator)},
      neighbours_{std::make_shared<detail::Neighbours>(
          detail::Neighbours{std::move(sources), std::move(destinations)})},
      tag_{tag} {
  const int size = communicator_.size();
  communicator::require_tag(tag);
  for (const int rank : neighbours_->sources) {
    if (rank != null_rank) require_rank(rank, size, "a source");
  }
  for (const int rank : neighbours_->destinations) {
    if (rank != null_rank) require_rank(rank, size, "a destination");
  }
}

const std::vector<int>& Neighbourhood::sources() const {
  if (neighbours_ == nullptr) detail::throw_empty_handle();
  return neighbours_->sources;
}

const std::vector<int>& Neighbourhood::destinations() const {
  if (neighbours_ == nullptr) detail::throw_empty_handle();
  return neighbours_->destinations;
}

detail::NeighbourExchangeDescriptor Neighbourhood::exchange(Input use, ConstElements input,
                                                            const Parts* input_parts,
                                                            MutableElements output,
                                                            const Parts* output_parts,
                                                            const Options& options) const {
  detail::NeighbourExchangeDescriptor made{.target = detail::HandleAccess::state_of(communicator_),
                                           .neighbours = neighbours_,
                                           .tag = tag_,
                                           .options = options};
  if (made.target == nullptr) return made;
  made.refusal = attempt([&] {
    if (collective::holds_numbers(input.view(), input.element_type()) &&
        collective::holds_numbers(output.view(), output.element_type()) &&
        input.element_type() != output.element_type())
      collective::refuse_types(input.element_type(), output.element_type());
    made.outputs = divide_among(sources().size(), output, output_parts, "output");
    if (use == Input::whole) {
      made.inputs.assign(destinations().size(), input.view());
    } else {
      made.inputs = divide_among(destinations().size(), input, input_parts, "input");
    }
  });
  return made;
}

}  // namespace halyard
