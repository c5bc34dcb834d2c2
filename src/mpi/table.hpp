#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <tuple>
#include <utility>

#include "core/biased_lock.hpp"
#include "mpi/fault.hpp"

namespace halyard::mpi {

struct HandleKind {
  std::uintptr_t null = 0;
  /// Gives each kind its own range of handles.
  std::uintptr_t number = 0;
  int error_class = 0;
  const char* name = nullptr;
  bool has_predefined = true;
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
inline constexpr HandleKind kKindOf<MPI_File>{0x118, 10, MPI_ERR_FILE, "file", false};
template <>
inline constexpr HandleKind kKindOf<MPI_Session>{0x120, 11, MPI_ERR_SESSION, "session", false};
template <>
inline constexpr HandleKind kKindOf<MPI_Message>{0x128, 5, MPI_ERR_REQUEST, "message"};
template <>
inline constexpr HandleKind kKindOf<MPI_Info>{0x130, 6, MPI_ERR_INFO, "info object"};
template <>
inline constexpr HandleKind kKindOf<MPI_Errhandler>{0x140, 7, MPI_ERR_ERRHANDLER, "error handler"};
template <>
inline constexpr HandleKind kKindOf<MPI_Request>{0x180, 8, MPI_ERR_REQUEST, "request", false};
template <>
inline constexpr HandleKind kKindOf<MPI_Datatype>{0x200, 9, MPI_ERR_TYPE, "datatype"};

/// Throws for an invalid handle, and says so if the cause is that MPI is not running.
[[noreturn]] void refuse_handle(const HandleKind& kind, std::uintptr_t handle);

/// The objects of one kind. A handle is an index that fits an int, so any value can be checked.
/// A look-up takes no lock. Nothing is ever destroyed, because exit handlers may still call MPI.
template <class Handle, class Pointer>
class Table {
  static constexpr const HandleKind& kKind = kKindOf<Handle>;

 public:
  struct Slot {
    Pointer object{};
    Slot* next_free = nullptr;
    Handle handle{};
  };

  constexpr Table() noexcept {}  // NOLINT(modernize-use-equals-default): the union would delete it
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  ~Table() {}  // NOLINT(modernize-use-equals-default)

  /// Null for an invalid handle.
  [[nodiscard]] Pointer* find(Handle handle) {
    if (kKind.has_predefined && is_predefined(handle))
      return unless_null(predefined_[index_of(handle)]);
    const std::size_t index = reinterpret_cast<std::uintptr_t>(handle) - (kKind.number * kMost);
    Chunk* chunk =
        index < kMost ? chunks_[index / kChunk].load(std::memory_order_acquire) : nullptr;
    return chunk == nullptr ? nullptr : unless_null((*chunk)[index % kChunk].object);
  }

  Pointer& operator[](Handle handle) {
    if (Pointer* object = find(handle)) [[likely]]
      return *object;
    refuse_handle(kKind, reinterpret_cast<std::uintptr_t>(handle));
  }

  void define(Handle predefined, Pointer object) {
    const std::scoped_lock lock{mutex_};
    predefined_.at(index_of(predefined)) = std::move(object);
  }

  Handle add(Pointer object) {
    const std::scoped_lock lock{mutex_};
    return add_locked(object).handle;
  }

  /// The functions whose names end in `_locked` need this lock.
  BiasedLock& mutex() { return mutex_; }

  /// Takes ownership of `object`, unless it throws.
  Slot& add_locked(Pointer& object) {
    Slot& place = first_free_ != nullptr ? *first_free_ : grow();
    first_free_ = place.next_free;
    std::construct_at(&place.object, std::move(object));  // The old pointer is null.
    return place;
  }

  /// Removes the object, and sets `handle` to the null handle.
  Pointer take(Handle& handle) {
    std::ignore = (*this)[handle];
    require_made(handle);
    return take_unchecked(std::exchange(handle, reinterpret_cast<Handle>(kKind.null)));
  }

  Pointer take_unchecked(Handle handle) {
    const std::scoped_lock lock{mutex_};
    return take_locked(slot(index_of(handle)));
  }

  Pointer take_locked(Slot& place) {
    place.next_free = std::exchange(first_free_, &place);
    return std::move(place.object);
  }

  static void require_made(Handle handle) {
    if (is_predefined(handle))
      fail(kKind.error_class, "a predefined ", kKind.name, " cannot be freed");
  }

  /// No other thread may use the table meanwhile.
  template <class Visit>
  void for_each(Visit visit) {
    for (Pointer& object : predefined_) {
      if (object) visit(object);
    }
    for (std::size_t index = kPredefined; index < kPredefined + made_; ++index) {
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

  using Chunk = std::array<Slot, kChunk>;

  static bool is_predefined(Handle handle) {
    return reinterpret_cast<std::uintptr_t>(handle) - kKind.null < kPredefined;
  }

  static std::size_t index_of(Handle handle) {
    return reinterpret_cast<std::uintptr_t>(handle) -
           (is_predefined(handle) ? kKind.null : kKind.number * kMost);
  }

  static Pointer* unless_null(Pointer& object) { return object == nullptr ? nullptr : &object; }

  Slot& slot(std::size_t index) {
    return (*chunks_[index / kChunk].load(std::memory_order_relaxed))[index % kChunk];
  }

  [[gnu::noinline]] Slot& grow() {
    const std::size_t index = kPredefined + made_;
    if (index == kMost) fail(MPI_ERR_NO_MEM, "there are ", made_, " of the kind ", kKind.name);
    if (chunks_[index / kChunk] == nullptr) chunks_[index / kChunk] = new Chunk;
    ++made_;
    slot(index).handle = reinterpret_cast<Handle>((kKind.number * kMost) + index);
    return slot(index);
  }

  BiasedLock mutex_;
  std::size_t made_ = 0;
  Slot* first_free_ = nullptr;
  union {  // Never destroyed, so that exit handlers still find the objects.
    std::array<Pointer, kPredefined> predefined_{};  // NOLINT(readability-identifier-naming)
  };
  std::array<std::atomic<Chunk*>, kMost / kChunk> chunks_{};
};

}  // namespace halyard::mpi
