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

// These accept MPI_INFO_NULL.
void check_info(MPI_Info info);
/// The value without surrounding blanks. In the key, neither those nor the letters' case count.
std::optional<std::string> hint_in(MPI_Info info, std::string_view key);

/// Whether a hint's value is that word, in any case.
bool is_word(std::string_view value, std::string_view word);
/// Null unless all of a hint's value is a number that is not negative.
std::optional<MPI_Count> number_in(std::string_view value, int base = 10);
/// Warns on standard error, but only once for each key: a program may pass its hints to every call.
void ignore_hint(std::string_view key, std::string_view value, const char* expected);

}  // namespace halyard::mpi
