#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <utility>

#include "core/floating_point.hpp"

namespace halyard {

/// Boost's flat map, which divides by its load factor when it grows. That would fire the trap of a
/// program that watches for inexact results.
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

 private:
  // Not inlined, so that the arithmetic cannot move out of the mask.
  [[gnu::noinline]] auto emplace_and_grow(Key key, Value value) {
    return Map::emplace(key, std::move(value));
  }
};

}  // namespace halyard
