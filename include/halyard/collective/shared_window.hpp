#pragma once

#include <atomic>
#include <cstddef>
#include <halyard/collective/communicator.hpp>
#include <memory>
#include <span>
#include <utility>

namespace halyard {

/// Holds a lock on a `SharedWindow` until it is unlocked or destroyed, which any thread may do.
class HALYARD_API [[nodiscard]] WindowLock {
 public:
  /// Holds nothing.
  WindowLock() = default;
  WindowLock(WindowLock&& other) noexcept = default;
  WindowLock& operator=(WindowLock other) noexcept {
    std::swap(window_, other.window_);
    std::swap(ranks_, other.ranks_);
    std::swap(mode_, other.mode_);
    return *this;
  }
  ~WindowLock() { unlock(); }

  void unlock() noexcept;

  /// Whether it holds a lock.
  explicit operator bool() const { return window_ != nullptr; }

 private:
  friend detail::LockWait;

  std::shared_ptr<detail::Object> window_;
  std::pair<int, int> ranks_{};  // The first, and one past the last.
  LockMode mode_{};
};

namespace detail {

/// All of a `SharedWindow` that does not depend on its element type.
class HALYARD_API Window {
 public:
  using executor_type = asio::any_io_executor;

  /// Waits for all ranks, and makes their earlier writes to the window visible to each other. It is
  /// a collective of the window's communicator.
  /// - Completes with `(error_code)`.
  /// - Lifetimes, cancellation and errors: the rules for collectives in `Communicator`.
  HALYARD_OPERATION(async_fence, void, fence, (),
                    CollectiveDescriptor{
                        .target = communicator(), .what = Collective::fence, .options = options})

  /// Locks the part of `rank`, as `LockMode::shared` or `LockMode::exclusive`. That rank need not
  /// poll. Waiters are served in no set order.
  /// - Completes with `(error_code, WindowLock)`.
  /// - Lifetimes: the operation, and then the lock, keeps the window alive.
  /// - Cancellation: all types. The wait ends, and holds no lock.
  /// - Errors: `bad_argument` for an invalid rank; `peer_lost` if a rank of the job has died, or
  ///   has ended while it held a lock.
  HALYARD_OPERATION(async_lock, WindowLock, lock, (int rank, LockMode mode),
                    LockDescriptor{state_.get(), false, rank, mode, options})

  /// Locks all parts at once. It holds none of them while it waits.
  /// - Completes with `(error_code, WindowLock)`.
  /// - Lifetimes, cancellation and errors: as for `async_lock`.
  HALYARD_OPERATION(async_lock_all, WindowLock, lock_all, (LockMode mode),
                    LockDescriptor{state_.get(), true, 0, mode, options})

  [[nodiscard]] executor_type get_executor() const;

  /// False for an empty handle.
  explicit operator bool() const { return state_ != nullptr; }

 protected:
  [[nodiscard]] MutableView all_bytes() const;
  [[nodiscard]] MutableView local_bytes() const;
  [[nodiscard]] MutableView bytes_of(int rank) const;

 private:
  friend HandleAccess;

  [[nodiscard]] Object* communicator() const;

  std::shared_ptr<Object> state_;
};

}  // namespace detail

/// Memory that all ranks of a communicator on one host map, with a part for each rank. Copies are
/// handles to the same window. It stays mapped, and keeps its communicator alive, as long as a
/// handle or a `WindowLock` lives.
template <class T>
class SharedWindow : public detail::Window {
  static_assert(detail::PlainData<T>);

 public:
  /// An empty handle.
  SharedWindow() = default;

  /// Allocates a window, as a collective of `node`. Each rank gives the `count` of elements in its
  /// own part, which starts as zeros.
  /// - Completes with `(error_code, SharedWindow)`.
  /// - Errors: `bad_argument` unless all ranks of `node` can share memory; `collective_mismatch` if
  ///   their element sizes differ; `out_of_memory` if the host has no room. These three leave
  ///   `node` usable.
  /// - Lifetimes, cancellation and other errors: the rules for collectives in `Communicator`.
  template <detail::CompletionToken Token = asio::deferred_t>
  static auto async_allocate(const Communicator& node, std::size_t count, const Options& options,
                             Token&& token = {}) {
    const asio::deferred_t untyped;
    return detail::launch<const asio::deferred_t&>(descriptor(node, count, options), untyped)(
        asio::deferred([](error_code error, Window window) {
          return asio::deferred_t::values(error, SharedWindow{std::move(window)});
        }))(std::forward<Token>(token));
  }
  /// The same with default options.
  template <detail::CompletionToken Token = asio::deferred_t>
  static auto async_allocate(const Communicator& node, std::size_t count, Token&& token = {}) {
    return async_allocate(node, count, Options{}, std::forward<Token>(token));
  }
  /// The blocking form of `async_allocate`.
  static SharedWindow allocate(const Communicator& node, std::size_t count,
                               const Options& options = {}) {
    return SharedWindow{detail::run(descriptor(node, count, options), nullptr)};
  }
  static SharedWindow allocate(const Communicator& node, std::size_t count, const Options& options,
                               error_code& error) {
    return SharedWindow{detail::run(descriptor(node, count, options), &error)};
  }
  static SharedWindow allocate(const Communicator& node, std::size_t count, error_code& error) {
    return allocate(node, count, {}, error);
  }

  /// This rank's part.
  [[nodiscard]] std::span<T> local() const { return local_bytes().template as_span<T>(); }
  /// The part of `rank`. Throws `bad_argument` if there is no such rank.
  [[nodiscard]] std::span<T> of(int rank) const { return bytes_of(rank).template as_span<T>(); }
  /// All parts, which follow each other without gaps in the order of the ranks.
  [[nodiscard]] std::span<T> all() const { return all_bytes().template as_span<T>(); }

  /// A `std::atomic_ref` to an element, which needs no lock. Throws `bad_argument` if the rank or
  /// the index is out of range.
  [[nodiscard]] auto atomic(int rank, std::size_t index) const {
    // An atomic that is not lock-free uses a lock in this process, which other ranks cannot see.
    static_assert(std::atomic_ref<T>::is_always_lock_free);
    const std::span<T> part = of(rank);
    if (index < part.size()) return std::atomic_ref<T>{part[index]};
    throw system_error{Error::bad_argument, "the index is past the end of the rank's part"};
  }

 private:
  explicit SharedWindow(Window&& window) : Window{std::move(window)} {}

  static detail::AllocateDescriptor descriptor(const Communicator& node, std::size_t count,
                                               const Options& options) {
    return {node.target(), count, sizeof(T), options};
  }
};

}  // namespace halyard
