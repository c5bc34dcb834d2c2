#pragma once

#include <algorithm>
#include <halyard/collective/neighbourhood.hpp>

#include "collective/arguments.hpp"

// The parts of a neighbourhood exchange, and their checks. All throw `bad_argument`.

namespace halyard::communicator {

/// Calls `visit(rank, part)` for each neighbour that is not `null_rank`.
template <class Views, class Visit>
void for_each_part(const std::vector<int>& ranks, const Views& parts, Visit visit) {
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (ranks[i] != null_rank) visit(ranks[i], parts[i]);
  }
}

/// Calls `visit(output, input)` for each part that `rank` sends to itself.
template <class Visit>
void for_each_own_part(const detail::NeighbourExchangeDescriptor& exchange, int rank, Visit visit) {
  const auto& [sources, destinations] = *exchange.neighbours;
  auto from = std::ranges::find(destinations, rank);
  auto to = std::ranges::find(sources, rank);
  while (from != destinations.end() && to != sources.end()) {
    visit(exchange.outputs[static_cast<std::size_t>(to - sources.begin())],
          exchange.inputs[static_cast<std::size_t>(from - destinations.begin())]);
    from = std::find(from + 1, destinations.end(), rank);
    to = std::find(to + 1, sources.end(), rank);
  }
  if (from != destinations.end() || to != sources.end())
    collective::refuse("this rank is not its own source as often as its own destination");
}

struct AddressRange {
  static AddressRange of(ConstView memory) {
    const auto start = reinterpret_cast<std::uintptr_t>(memory.data());
    return {start, start + memory.size()};
  }

  void include(AddressRange other) {
    start = std::min(start, other.start);
    end = std::max(end, other.end);
  }

  std::uintptr_t start = UINTPTR_MAX;
  std::uintptr_t end = 0;
};

[[gnu::noinline]] inline void require_parts_apart(
    const detail::NeighbourExchangeDescriptor& exchange) {
  detail::CachedVector<AddressRange> written;
  written.reserve(exchange.outputs.size());
  for_each_part(exchange.neighbours->sources, exchange.outputs, [&](int, ConstView part) {
    if (!part.empty()) written.push_back(AddressRange::of(part));
  });
  std::ranges::sort(written, {}, &AddressRange::start);
  const auto collide = [](AddressRange first, AddressRange next) { return first.end > next.start; };
  if (std::ranges::adjacent_find(written, collide) != written.end())
    collective::refuse("two parts of the output overlap");
  for_each_part(exchange.neighbours->destinations, exchange.inputs, [&](int, ConstView part) {
    const AddressRange read = AddressRange::of(part);
    const auto next = std::ranges::upper_bound(written, read.start, {}, &AddressRange::end);
    if (!part.empty() && next != written.end() && next->start < read.end)
      collective::refuse("a part of the input overlaps a part of the output");
  });
}

inline void check_parts(const detail::NeighbourExchangeDescriptor& exchange, int rank) {
  AddressRange read;
  AddressRange written;
  bool is_in_order = true;
  for_each_part(exchange.neighbours->destinations, exchange.inputs, [&](int, ConstView part) {
    collective::require_sound(part, "input");
    if (!part.empty()) read.include(AddressRange::of(part));
  });
  for_each_part(exchange.neighbours->sources, exchange.outputs, [&](int, ConstView part) {
    collective::require_sound(part, "output");
    if (part.empty()) return;
    is_in_order = is_in_order && AddressRange::of(part).start >= written.end;
    written.include(AddressRange::of(part));
  });
  if (!is_in_order || (read.start < written.end && written.start < read.end))
    require_parts_apart(exchange);
  for_each_own_part(exchange, rank, [](ConstView output, ConstView input) {
    if (input.size() == output.size()) return;
    collective::refuse("this rank sends itself ", input.size(), " bytes, but receives ",
                       output.size());
  });
}

}  // namespace halyard::communicator
