#pragma once

#include <atomic>
#include <cstddef>
#include <halyard/collective/communicator.hpp>
#include <memory>
#include <span>
#include <utility>

namespace halyard {

namespace collective {
class LockWait;
}

/// Holds a window's lock until it goes. Any thread may unlock it.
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
  friend collective::LockWait;

  std::shared_ptr<detail::Object> window_;
  std::pair<int, int> ranks_{};  // The first, and one past the last.
  LockMode mode_{};
};

namespace detail {

/// All of a `SharedWindow` that does not depend on its element type.
class HALYARD_API Window {
 public:
  using executor_type = asio::any_io_executor;

  /// Waits for all ranks, and shows each what the others wrote before. It is one of the collectives
  /// of the window's communicator.
  HALYARD_OPERATION(async_fence, void, fence, (),
                    CollectiveRequest{
                        .target = communicator(), .what = Collective::fence, .options = options})

  /// Locks a rank's part, with no help from that rank. Waiters are served in no set order.
  HALYARD_OPERATION(async_lock, WindowLock, lock, (int rank, LockMode mode),
                    LockRequest{state_.get(), false, rank, mode, options})

  /// Locks every part at once. It holds none of them while it waits.
  HALYARD_OPERATION(async_lock_all, WindowLock, lock_all, (LockMode mode),
                    LockRequest{state_.get(), true, 0, mode, options})

  [[nodiscard]] executor_type get_executor() const;

  /// False for an empty handle.
  explicit operator bool() const { return state_ != nullptr; }

 protected:
  [[nodiscard]] MutableView all_bytes() const;
  [[nodiscard]] MutableView local_bytes() const;
  [[nodiscard]] MutableView bytes_of(int rank) const;

 private:
  friend Access;

  [[nodiscard]] Object* communicator() const;

  std::shared_ptr<Object> state_;
};

}  // namespace detail

/// Memory that the ranks of one host all map, with a part for each. Copies are handles to the same
/// window, which stays mapped as long as one of them or of its locks lives.
template <class T>
class SharedWindow : public detail::Window {
  static_assert(detail::PlainData<T>);

 public:
  /// An empty handle.
  SharedWindow() = default;

  /// A collective of `node`, whose ranks must all be on one host. Each gives the count of its own
  /// part, which starts as zeros. Completes with `(error_code, SharedWindow)`.
  template <detail::CompletionToken Token = asio::deferred_t>
  static auto async_allocate(const Communicator& node, std::size_t count, const Options& options,
                             Token&& token = {}) {
    const asio::deferred_t untyped;
    return detail::launch<const asio::deferred_t&>(
        request(node, count, options), untyped)(asio::deferred([](error_code error, Window window) {
      return asio::deferred_t::values(error, SharedWindow{std::move(window)});
    }))(std::forward<Token>(token));
  }
  template <detail::CompletionToken Token = asio::deferred_t>
  static auto async_allocate(const Communicator& node, std::size_t count, Token&& token = {}) {
    return async_allocate(node, count, Options{}, std::forward<Token>(token));
  }
  static SharedWindow allocate(const Communicator& node, std::size_t count,
                               const Options& options = {}) {
    return SharedWindow{detail::run(request(node, count, options), nullptr)};
  }
  static SharedWindow allocate(const Communicator& node, std::size_t count, const Options& options,
                               error_code& error) {
    return SharedWindow{detail::run(request(node, count, options), &error)};
  }
  static SharedWindow allocate(const Communicator& node, std::size_t count, error_code& error) {
    return allocate(node, count, {}, error);
  }

  /// This rank's part.
  [[nodiscard]] std::span<T> local() const { return local_bytes().template as_span<T>(); }
  /// Throws `bad_argument` for a rank that there is not.
  [[nodiscard]] std::span<T> of(int rank) const { return bytes_of(rank).template as_span<T>(); }
  /// The parts follow each other with no gap, in the order of the ranks.
  [[nodiscard]] std::span<T> all() const { return all_bytes().template as_span<T>(); }

  /// An element for atomic operations, which need no lock. Throws `bad_argument` if there is none.
  [[nodiscard]] auto atomic(int rank, std::size_t index) const {
    // Any other would take a lock that only this process knows.
    static_assert(std::atomic_ref<T>::is_always_lock_free);
    const std::span<T> part = of(rank);
    if (index < part.size()) return std::atomic_ref<T>{part[index]};
    throw system_error{Error::bad_argument, "the index is past the end of the rank's part"};
  }

 private:
  explicit SharedWindow(Window&& window) : Window{std::move(window)} {}

  static detail::AllocateRequest request(const Communicator& node, std::size_t count,
                                         const Options& options) {
    return {node.target(), count, sizeof(T), options};
  }
};

}  // namespace halyard
