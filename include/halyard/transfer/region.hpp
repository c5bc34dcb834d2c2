#pragma once

#include <halyard/messaging/worker.hpp>
#include <halyard/transfer/detail/requests.hpp>
#include <memory>
#include <string_view>

namespace halyard {

/// Memory of any kind that a worker's peers may read or write, with no receive on this side. Unless
/// they map it, the worker must be polled for that; see `ProgressThread`.
///
/// Copies are handles to the same region. When the last one goes, the region is deregistered; if
/// the memory is the program's, that blocks until no peer is using it.
class HALYARD_API Region {
 public:
  using executor_type = asio::any_io_executor;

  /// An empty handle.
  Region() = default;

  // The program's memory, which must stay valid until the region is deregistered.
  static Region register_writable(Worker& worker, MutableView memory);
  static Region register_read_only(Worker& worker, ConstView memory);

  /// Memory that lasts as long as the handles. `shared` memory starts as zeros, and any other
  /// uninitialised. Throws as `Buffer` does.
  static Region allocate(Worker& worker, std::size_t size, const RegionOptions& options = {});

  /// The owner may write to a read-only region, unless its memory is constant.
  [[nodiscard]] MutableView view() const;
  [[nodiscard]] RegionHandle handle() const;

  /// Lets any peer open it by a name of 1 to 1,024 bytes, until it is deregistered.
  /// Throws `name_taken`.
  void publish(std::string_view name);

  /// Refuses new accesses at once, and completes when no peer reads or changes the memory any more.
  /// Cancelling it ends only the wait.
  HALYARD_OPERATION(async_deregister, void, deregister, (),
                    detail::DeregisterRequest{state_.get(), options})

  [[nodiscard]] executor_type get_executor() const;
  explicit operator bool() const { return state_ != nullptr; }

 private:
  friend detail::Access;

  std::shared_ptr<detail::Object> state_;
};

}  // namespace halyard
