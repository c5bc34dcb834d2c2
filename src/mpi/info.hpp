#pragma once

#include <mpi.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace halyard::mpi {

using Hints = std::vector<std::pair<std::string, std::string>>;

MPI_Info make_info(Hints hints = {});

// These two accept MPI_INFO_NULL.
void check_info(MPI_Info info);
std::optional<std::string> hint_in(MPI_Info info, std::string_view key);

}  // namespace halyard::mpi
