#pragma once

#include <set>
#include <span>

#include "diagnosis/report.hpp"

// The phrases that a diagnosis is made of.
namespace halyard::diagnosis {

using Ranks = std::set<int>;

/// Such as "rank 5" or "ranks 0-4, 6 and 7". A long list ends with a count.
std::string name_ranks(const Ranks& ranks);

/// Such as "40 s".
std::string name_time(Duration time);

std::string name_communicator(CommunicatorId id);

/// Such as "allreduce 1,204" or "a receive of tag 7". It leaves the peer out.
std::string name_operation(const Operation& operation, const Report& report);

// These have the peer and the size.
std::string describe(const Operation& operation, const Report& report);
std::string describe(const Unmatched& message, const Report& report);

// Each is empty if there are none.
std::string list_operations(const Report& report, std::size_t most);
std::string list_unmatched(const Report& report, std::size_t most);

std::string joined(std::span<const std::string> parts, std::string_view between);

}  // namespace halyard::diagnosis
