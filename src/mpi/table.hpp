#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>
#include <tuple>
#include <utility>

#include "mpi/fault.hpp"

namespace halyard::mpi {

struct HandleKind {
  std::uintptr_t null;
  /// Sets the handles of each kind apart.
  std::uintptr_t number;
  int error_class;
  const char* name;
};

template <class Handle>
inline constexpr HandleKind kKindOf{};
template <>
inline constexpr HandleKind kKindOf<MPI_Op>{0x20, 1, MPI_ERR_OP, "operation"};
template <>
inline constexpr HandleKind kKindOf<MPI_Comm>{0x100, 2, MPI_ERR_COMM, "communicator"};
template <>
inline constexpr HandleKind kKindOf<MPI_Group>{0x108, 3, MPI_ERR_GROUP, "group"};
template <>
inline constexpr HandleKind kKindOf<MPI_Win>{0x110, 4, MPI_ERR_WIN, "window"};
template <>
inline constexpr HandleKind kKindOf<MPI_Message>{0x128, 5, MPI_ERR_REQUEST, "message"};
template <>
inline constexpr HandleKind kKindOf<MPI_Info>{0x130, 6, MPI_ERR_INFO, "info object"};
template <>
inline constexpr HandleKind kKindOf<MPI_Errhandler>{0x140, 7, MPI_ERR_ERRHANDLER, "error handler"};
template <>
inline constexpr HandleKind kKindOf<MPI_Request>{0x180, 8, MPI_ERR_REQUEST, "request"};
template <>
inline constexpr HandleKind kKindOf<MPI_Datatype>{0x200, 9, MPI_ERR_TYPE, "datatype"};

/// Also says so if that is because MPI is not running.
[[noreturn]] void refuse_handle(const HandleKind& kind, std::uintptr_t handle);

/// For a few instructions. A mutex would take twice as many atomic ones.
class SpinLock {
 public:
  void lock() {
    while (is_held_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  }
  void unlock() { is_held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> is_held_ = false;
};

/// The objects of one kind. A handle is an index that fits an int, so any value can be checked.
/// A look-up takes no lock. Nothing is ever destroyed, because exit handlers may still call MPI.
template <class Handle, class Pointer>
class Table {
  static constexpr const HandleKind& kKind = kKindOf<Handle>;

 public:
  /// Null for a handle that stands for nothing.
  [[nodiscard]] Pointer* find(Handle handle) const {
    const std::size_t index = index_of(handle);
    Chunk* chunk =
        index < kMost ? chunks_[index / kChunk].load(std::memory_order_acquire) : nullptr;
    if (chunk == nullptr) return nullptr;
    Pointer& object = (*chunk)[index % kChunk].object;
    return object == nullptr ? nullptr : &object;
  }

  Pointer& operator[](Handle handle) const {
    if (Pointer* object = find(handle)) [[likely]]
      return *object;
    refuse_handle(kKind, reinterpret_cast<std::uintptr_t>(handle));
  }

  void define(Handle predefined, Pointer object) {
    const std::scoped_lock lock{mutex_};
    slot(index_of(predefined)).object = std::move(object);
  }

  Handle add(Pointer object) {
    const std::scoped_lock lock{mutex_};
    const std::size_t index = first_free_ != 0 ? first_free_ : kPredefined + made_;
    if (index == kMost) fail(MPI_ERR_NO_MEM, "there are ", made_, " of the kind ", kKind.name);
    Slot& place = slot(index);
    if (first_free_ == 0) ++made_;
    first_free_ = std::exchange(place.next_free, 0);
    place.object = std::move(object);
    return reinterpret_cast<Handle>((kKind.number * kMost) + index);
  }

  /// Also sets the handle to the null one.
  Pointer take(Handle& handle) {
    std::ignore = (*this)[handle];
    require_made(handle);
    return take_unchecked(std::exchange(handle, reinterpret_cast<Handle>(kKind.null)));
  }

  Pointer take_unchecked(Handle handle) {
    const std::size_t index = index_of(handle);
    const std::scoped_lock lock{mutex_};
    Slot& place = slot(index);
    place.next_free = std::exchange(first_free_, index);
    return std::move(place.object);
  }

  static void require_made(Handle handle) {
    if (index_of(handle) < kPredefined)
      fail(kKind.error_class, "a predefined ", kKind.name, " cannot be freed");
  }

  /// No other thread may use the table meanwhile.
  template <class Visit>
  void for_each(Visit visit) {
    for (std::size_t index = 0; index < kPredefined + made_; ++index) {
      if (Pointer& object = slot(index).object) visit(object);
    }
  }

  void clear() {
    for_each([](Pointer& object) { object = nullptr; });
  }

 private:
  static constexpr std::size_t kPredefined = 256;
  static constexpr std::size_t kChunk = 512;
  static constexpr std::size_t kMost = std::size_t{1} << 24U;

  struct Slot {
    Pointer object{};
    std::size_t next_free = 0;
  };
  using Chunk = std::array<Slot, kChunk>;

  static std::size_t index_of(Handle handle) {
    const auto value = reinterpret_cast<std::uintptr_t>(handle);
    if (value - kKind.null < kPredefined) return value - kKind.null;
    const std::size_t index = value - (kKind.number * kMost);
    return index < kPredefined ? kMost : index;
  }

  Slot& slot(std::size_t index) {
    std::atomic<Chunk*>& chunk = chunks_[index / kChunk];
    if (chunk.load(std::memory_order_relaxed) == nullptr) chunk = new Chunk;
    return (*chunk.load(std::memory_order_relaxed))[index % kChunk];
  }

  SpinLock mutex_;
  std::size_t made_ = 0;
  std::size_t first_free_ = 0;
  std::array<std::atomic<Chunk*>, kMost / kChunk> chunks_{};
};

}  // namespace halyard::mpi
