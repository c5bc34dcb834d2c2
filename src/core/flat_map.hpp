#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <utility>

#include "core/floating_point.hpp"

namespace halyard {

/// Boost's flat map, with floating-point traps masked while it grows. Growing divides by the load
/// factor, which would raise SIGFPE in a program that traps inexact results.
template <class Key, class Value>
class FlatMap : boost::unordered_flat_map<Key, Value> {
  using Map = boost::unordered_flat_map<Key, Value>;

 public:
  using Map::at, Map::begin, Map::clear, Map::contains, Map::empty, Map::end, Map::erase, Map::find,
      Map::size;

  auto emplace(Key key, Value value) {
    if (size() < Map::max_load()) [[likely]]
      return Map::emplace(key, std::move(value));
    const MaskedTraps masked;
    return emplace_and_grow(key, std::move(value));
  }

  Value& operator[](Key key) { return emplace(key, Value{}).first->second; }

  /// For a map of pointers: the value of `key`, or null if there is none.
  [[nodiscard]] Value get(Key key) const {
    const auto found = find(key);
    return found == end() ? nullptr : found->second;
  }

 private:
  // Not inlined, so that the compiler cannot move the arithmetic out of the masked scope.
  [[gnu::noinline]] auto emplace_and_grow(Key key, Value value) {
    return Map::emplace(key, std::move(value));
  }
};

}  // namespace halyard
