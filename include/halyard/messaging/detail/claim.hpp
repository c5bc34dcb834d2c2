#pragma once

#include <atomic>
#include <boost/asio/associator.hpp>
#include <boost/asio/error.hpp>
#include <halyard/core/detail/block.hpp>
#include <halyard/core/error.hpp>
#include <halyard/memory/pieces.hpp>
#include <memory>
#include <utility>

// Asio's `||` cancels the loser and discards its result. So a receive or an accept that is
// cancelled after it has succeeded, but before its handler has run, gives back what it took.
namespace halyard::detail {

/// The message or client that an operation has taken, held until its handler runs.
struct Claim {
  Claim() = default;
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() {
    if (release != nullptr) release(*this);
  }

  std::atomic<bool> is_cancelled = false;

  // Set by the library when the operation succeeds. Returns `result` to its queue, or false if it
  // cannot be given back.
  bool (*give_back)(Claim&, void* result) = nullptr;
  void (*release)(Claim&) = nullptr;
  std::shared_ptr<void> owner;
  void* item = nullptr;
  MutablePieces pieces;
};

template <class T>
struct BlockAllocator {
  using value_type = T;

  BlockAllocator() = default;
  template <class Other>
  BlockAllocator(const BlockAllocator<Other>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_block(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) { free_block(block, count * sizeof(T)); }
  bool operator==(const BlockAllocator&) const = default;
};

/// Wraps a handler to settle its claim on the executor where its cancellation is also emitted.
template <class Handler>
struct Claimant {
  template <class Result>
  void operator()(error_code error, Result result) {
    if (!error && claim->is_cancelled && claim->give_back != nullptr &&
        claim->give_back(*claim, &result)) {
      error = boost::asio::error::operation_aborted;
      result = Result{};
    }
    claim = nullptr;
    std::move(handler)(error, std::move(result));
  }

  Handler handler;
  std::shared_ptr<Claim> claim;
};

}  // namespace halyard::detail

template <template <class, class> class Associator, class Handler, class Default>
struct boost::asio::associator<Associator, halyard::detail::Claimant<Handler>, Default>
    : Associator<Handler, Default> {
  static typename Associator<Handler, Default>::type get(
      const halyard::detail::Claimant<Handler>& claimant, const auto&... fallback) noexcept {
    return Associator<Handler, Default>::get(claimant.handler, fallback...);
  }
};
