#pragma once

#include <halyard/collective/communicator.hpp>

#include "storage/posix_file.hpp"

namespace halyard::storage {

inline constexpr std::int64_t kLargestStripe = std::int64_t{1} << 30U;

/// A collective of `ranks`: all read, or all write. Where their runs are small and interleave, each
/// rank accesses whole stripes of the file for all, and they exchange the data. A stripe has at
/// most `stripe` bytes, and with zero on any rank each makes its own access.
///
/// Returns what `PosixFile::transfer` does. A rank whose system call fails goes on to the end of
/// the exchange before it throws, and may have spoilt the others' accesses, so the caller must tell
/// them.
std::int64_t transfer_together(Communicator& ranks, PosixFile& file, const Access& access,
                               std::int64_t stripe);

}  // namespace halyard::storage
