#pragma once

#include <cstddef>
#include <cstdint>

namespace halyard::limits {

inline constexpr std::size_t max_header_size = 8192;

/// `Message::fail` cuts a longer text.
inline constexpr std::size_t max_failure_text = 1024;

/// The most pieces in one list, sent or received.
inline constexpr std::size_t max_pieces = 65536;

/// The largest payload of a message under `Protocol::eager`, in bytes.
inline constexpr std::size_t max_eager_size = std::size_t{1} << 20U;

/// Unfinished sends, calls and replies on one endpoint. A job's tagged messages do not count.
inline constexpr std::size_t max_pending_sends = 1'000'000;

inline constexpr std::uint64_t min_credit_bytes = std::uint64_t{64} << 10U;
inline constexpr std::uint64_t max_credit_bytes = std::uint64_t{1} << 40U;

}  // namespace halyard::limits
