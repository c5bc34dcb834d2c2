#pragma once

#include <halyard/transfer/detail/requests.hpp>
#include <memory>
#include <span>
#include <string_view>

namespace halyard {

/// A peer's region. Copies are handles to the same one, and keep its endpoint. Any thread may use
/// it.
///
/// Each `HALYARD_OPERATION(async_x, Result, x, (parameters), ...)` stands for
///
///     async_x(parameters, [options], [token])     completing with (error_code[, Result])
///     Result x(parameters, [options], [error])
///
/// A transfer completes when all of it has landed. Those that are pending together, and the blocks
/// of a batch, land in any order. A list is copied; the memory that it points to is not.
class HALYARD_API RemoteRegion {
  using Request = detail::TransferRequest;

 public:
  using executor_type = asio::any_io_executor;

  /// An empty handle.
  RemoteRegion() = default;

  HALYARD_OPERATION_WITH(TransferOptions, async_write, void, write,
                         (std::uint64_t offset, ConstView data),
                         Request::of_one(state_.get(), WriteBlock{offset, data}, options))

  HALYARD_OPERATION_WITH(TransferOptions, async_read, void, read,
                         (std::uint64_t offset, MutableView data),
                         Request::of_one(state_.get(), ReadBlock{offset, data}, options))

  HALYARD_OPERATION_WITH(TransferOptions, async_write_batch, void, write_batch,
                         (std::span<const WriteBlock> blocks),
                         Request::of(state_.get(), blocks, options))

  HALYARD_OPERATION_WITH(TransferOptions, async_read_batch, void, read_batch,
                         (std::span<const ReadBlock> blocks),
                         Request::of(state_.get(), blocks, options))

  // On an aligned word of a region that is not on a device. Both give the word's earlier value, and
  // are atomic among all paths and with the owner's own `std::atomic_ref`.

  HALYARD_OPERATION(async_fetch_add, std::uint64_t, fetch_add,
                    (std::uint64_t offset, std::uint64_t value),
                    detail::AtomicRequest{state_.get(), offset, value, std::nullopt, options})

  HALYARD_OPERATION(async_compare_swap, std::uint64_t, compare_swap,
                    (std::uint64_t offset, std::uint64_t expected, std::uint64_t desired),
                    detail::AtomicRequest{state_.get(), offset, desired, expected, options})

  [[nodiscard]] std::uint64_t size() const;
  [[nodiscard]] MemoryKind kind() const;
  [[nodiscard]] bool is_read_only() const;
  [[nodiscard]] TransferPath path() const;
  /// One line for people: the region, its path, and why that is not a faster one.
  [[nodiscard]] std::string describe() const;

  [[nodiscard]] Endpoint endpoint() const;
  [[nodiscard]] executor_type get_executor() const;
  explicit operator bool() const { return state_ != nullptr; }

 private:
  friend detail::Access;

  std::shared_ptr<detail::Object> state_;
};

// Asks the worker at the other end of `owner` for one of its regions. Fails with `no_such_region`.

HALYARD_OPERATION_WITH(OpenRegionOptions, async_open_region, RemoteRegion, open_region,
                       (const Endpoint& owner, const RegionHandle& handle),
                       detail::OpenRequest{detail::OpenRequest::target_of(owner), handle, options})

HALYARD_OPERATION_WITH(OpenRegionOptions, async_open_region, RemoteRegion, open_region,
                       (const Endpoint& owner, std::string_view name),
                       detail::OpenRequest{detail::OpenRequest::target_of(owner), std::string{name},
                                           options})

}  // namespace halyard
