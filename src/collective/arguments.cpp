#include "collective/arguments.hpp"

#include <algorithm>
#include <vector>

namespace halyard::collective {

[[gnu::noinline]] void require_usable_if_unusual(ConstView memory, const char* name) {
  if (!is_valid(memory)) refuse("the ", name, " has a size but no address");
  if (check_piece(memory) != kNoError) require_usable(memory, concat("the ", name).c_str());
}

[[gnu::noinline]] void require_disjoint(std::span<const Parts::Part> parts) {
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

[[gnu::noinline]] void refuse_types(ElementType input, ElementType output) {
  refuse("the input has ", name_of(input), ", but the output has ", name_of(output));
}

[[gnu::noinline]] void refuse_reduction(std::uint8_t code, ElementType type) {
  refuse(Reducer::name_of(code), " is given ", name_of(type), ", which it cannot reduce");
}

[[gnu::noinline]] OwnRoutes read_routes(std::span<const Route> routes, int own_rank, int ranks) {
  enum Role : std::uint8_t { kSource = 1, kTarget = 2 };
  thread_local std::vector<std::uint8_t> roles;
  roles.assign(static_cast<std::size_t>(ranks), 0);
  const auto take = [&](int rank, Role role, const char* name) {
    require_rank(rank, ranks, name);
    std::uint8_t& taken = roles[static_cast<std::size_t>(rank)];
    if ((taken & role) != 0) refuse("rank ", rank, " is ", name, " twice");
    taken |= role;
  };
  OwnRoutes own;
  for (const Route& route : routes) {
    take(route.source, kSource, "a source");
    take(route.target, kTarget, "a target");
    if (route.source == own_rank) own.target = route.target;
    if (route.target == own_rank) own.source = route.source;
    // A sum, so that the routes' order does not matter. With seed 0, route 0 to 0 would add zero.
    own.digest += mix(UINT32_MAX, std::bit_cast<std::uint64_t>(route));
  }
  return own;
}

}  // namespace halyard::collective
