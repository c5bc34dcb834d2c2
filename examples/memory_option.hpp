#pragma once

#include <halyard/memory/kind.hpp>
#include <map>
#include <string>

/// For command lines.
inline std::map<std::string, halyard::MemoryKind> memory_kinds_by_name() {
  std::map<std::string, halyard::MemoryKind> kinds;
  for (const halyard::MemoryKind kind : halyard::memory_kinds) kinds.emplace(to_string(kind), kind);
  return kinds;
}
