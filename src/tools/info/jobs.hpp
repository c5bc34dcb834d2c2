#pragma once

#include <string>

#include "tools/info/pages.hpp"

// The output of `halyard-info --job`.
namespace halyard::info {

std::string jobs_as_text(const std::map<std::uint64_t, SeenJob>& jobs);
std::string jobs_as_json(const std::map<std::uint64_t, SeenJob>& jobs);

}  // namespace halyard::info
