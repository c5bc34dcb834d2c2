// Making windows, freeing them, and what they tell about themselves.

#include <algorithm>
#include <array>

#include "communicator/one_sided/mpi_support.hpp"
#include "mpi/arguments.hpp"
#include "mpi/entry.hpp"
#include "mpi/messages/data.hpp"
#include "mpi/windows/elements.hpp"
#include "mpi/windows/window.hpp"

namespace halyard::mpi {

constinit Table<MPI_Win, std::unique_ptr<Window>> windows;

namespace {

using detail::WindowMemory;

// The first few are promises of the program, which change nothing here.
constexpr std::size_t kWindowPromises = 6;

Hints first_window_hints(WindowMemory kind) {
  return {{"no_locks", "false"},
          {"accumulate_ordering", "rar,raw,war,waw"},
          {"accumulate_ops", "same_op_no_op"},
          {"mpi_accumulate_granularity", "0"},
          {"same_size", "false"},
          {"same_disp_unit", "false"},
          {"alloc_shared_noncontig", kind == WindowMemory::shared ? "true" : "false"},
          {"mpi_memory_alloc_kinds", "mpi,system"}};
}

void take_window_hints(Window& window, MPI_Info info) {
  const std::scoped_lock lock{window.mutex};
  for (auto& [key, value] : std::span{window.hints}.first(kWindowPromises))
    value = hint_in(info, key).value_or(value);
}

int flavor_of(WindowMemory kind) {
  if (kind == WindowMemory::allocated) return MPI_WIN_FLAVOR_ALLOCATE;
  if (kind == WindowMemory::exposed) return MPI_WIN_FLAVOR_CREATE;
  return kind == WindowMemory::attached ? MPI_WIN_FLAVOR_DYNAMIC : MPI_WIN_FLAVOR_SHARED;
}

MutableView memory_for_window(void* base, MPI_Aint size, int error_class) {
  checked_count(size, "the size", MPI_ERR_SIZE);
  if (base == nullptr && size != 0) fail(error_class, "the base is null, but has ", size, " bytes");
  return view_at(reinterpret_cast<MPI_Aint>(base), size);
}

/// A collective, which tells each rank the others' units.
void describe_parts(Window& window, MPI_Aint unit) {
  struct Told {
    MPI_Aint unit;
    MPI_Aint sends_messages;
  };
  Told own{unit, 0};
  for (int rank = 0; rank < window.own.size(); ++rank) {
    window.parts.push_back({.memory = communicator::one_sided::memory_of(window.native, rank),
                            .size = static_cast<MPI_Aint>(window.native.size_of(rank)),
                            .is_direct = window.native.is_direct(rank)});
    if (!window.parts.back().is_direct) own.sends_messages = 1;
  }
  std::vector<Told> all(window.parts.size());
  window.own.allgather(own, all);
  for (std::size_t rank = 0; rank < all.size(); ++rank) window.parts[rank].unit = all[rank].unit;
  if (std::ranges::any_of(all, &Told::sends_messages)) window.standby.emplace();
}

/// A collective. The ranks' hints may differ, and one that gives none relies on contiguous parts.
WindowMemory agree_on_gaps(Communicator& ranks, MPI_Info info) {
  std::array allows_gaps{hint_in(info, "alloc_shared_noncontig") == "true" ? 1 : 0};
  ranks.allreduce(allows_gaps, min);
  return allows_gaps[0] != 0 ? WindowMemory::shared : WindowMemory::contiguous;
}

/// Returns this rank's memory.
void* make_window(detail::MakeWindowDescriptor plan, MPI_Aint unit, MPI_Info info, Comm& comm,
                  MPI_Win* made) {
  if (unit <= 0) fail(MPI_ERR_DISP, "the unit of displacement is ", unit);
  check_info(info);
  at(made) = MPI_WIN_NULL;
  if (plan.kind == WindowMemory::shared) plan.kind = agree_on_gaps(comm.native, info);
  const WindowMemory kind = plan.kind;
  const Communicator own = comm.native.dup();
  plan.target = communicator::target_of(own);
  plan.custom = combine_predefined;
  std::unique_ptr<Window> window;
  communicator::run_on_behalf_of(comm.native, own, [&] {
    window =
        std::make_unique<Window>(own, detail::run(detail::MakeWindowDescriptor{plan}, nullptr));
    describe_parts(*window, unit);
  });
  window->target = communicator::one_sided::target_of(window->native);
  window->group = comm.group;
  window->has_threads = comm.own_sends == detail::OwnSends::yes;
  window->set_errhandler(MPI_ERRORS_ARE_FATAL);
  window->own_size = static_cast<MPI_Aint>(plan.size);
  put_count(&window->own_unit, unit);
  window->flavor = flavor_of(kind);
  window->hints = first_window_hints(kind);
  take_window_hints(*window, info);
  void* const base = window->native.local().data();
  *made = windows.add(std::move(window));
  return base;
}

void Win_create(void* base, MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm handle,
                MPI_Win* made) {
  Comm& comm = intra_comm_of(handle);
  const MutableView memory = memory_for_window(base, size, MPI_ERR_ARG);
  make_window({.kind = WindowMemory::exposed, .size = memory.size(), .exposed = memory}, unit, info,
              comm, made);
}

void Win_create_dynamic(MPI_Info info, MPI_Comm handle, MPI_Win* made) {
  make_window({.kind = WindowMemory::attached}, 1, info, intra_comm_of(handle), made);
}

void allocate_parts(WindowMemory kind, MPI_Aint size, MPI_Aint unit, MPI_Info info, Comm& comm,
                    void* base, MPI_Win* made) {
  const auto bytes = static_cast<std::size_t>(checked_count(size, "the size", MPI_ERR_SIZE));
  put_address(base, nullptr);
  put_address(base, make_window({.kind = kind, .size = bytes}, unit, info, comm, made));
}

void Win_allocate(MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm handle, void* base,
                  MPI_Win* made) {
  allocate_parts(WindowMemory::allocated, size, unit, info, intra_comm_of(handle), base, made);
}

void Win_allocate_shared(MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm handle, void* base,
                         MPI_Win* made) {
  Comm& comm = intra_comm_of(handle);
  if (comm.native.local_size() != comm.size) {
    at(made) = MPI_WIN_NULL;
    fail(MPI_ERR_RMA_SHARED,
         "the ranks are not all on one host; use MPI_Comm_split_type with MPI_COMM_TYPE_SHARED");
  }
  allocate_parts(WindowMemory::shared, size, unit, info, comm, base, made);
}

// A part that this process cannot map has the size zero.
void Win_shared_query(MPI_Win handle, int rank, MPI_Aint* size, auto* unit, void* base) {
  const Window& window = *windows[handle];
  if (window.flavor == MPI_WIN_FLAVOR_DYNAMIC)
    fail(MPI_ERR_RMA_FLAVOR, "a dynamic window has no memory to share");
  const auto first =
      std::ranges::find_if(window.parts, [](const Window::Part& part) { return part.size != 0; });
  if (!window.is_target(rank))
    rank = first == window.parts.end() ? 0 : static_cast<int>(first - window.parts.begin());
  at(size) = window.part(rank).memory == nullptr ? 0 : window.part(rank).size;
  put_count(unit, window.part(rank).unit);
  put_address(base, window.part(rank).memory);
}

const DistributedWindow& dynamic_window(MPI_Win handle) {
  const Window& window = *windows[handle];
  if (window.flavor != MPI_WIN_FLAVOR_DYNAMIC)
    fail(MPI_ERR_RMA_FLAVOR, "the window is not from MPI_Win_create_dynamic");
  return window.native;
}

void Win_attach(MPI_Win handle, void* base, MPI_Aint size) {
  const DistributedWindow& window = dynamic_window(handle);
  if (!communicator::one_sided::attach(window, memory_for_window(base, size, MPI_ERR_RMA_ATTACH)))
    fail(MPI_ERR_RMA_ATTACH, "the memory at ", base, " overlaps some that is attached");
}

void Win_detach(MPI_Win handle, const void* base) {
  if (!communicator::one_sided::detach(dynamic_window(handle), base))
    fail(MPI_ERR_RMA_RANGE, "no memory was attached at ", base);
}

void Win_free(MPI_Win* handle) {
  Window& window = *windows[at(handle)];
  raising_on({.window = *handle, .handler = window.errhandler}, [&] {
    window.require_at_most_a_fence(false);
    delete_attributes(*handle);
    error_code error;
    window.own.barrier(error);
    // No later barrier can succeed after a failure, so the window goes although there is an error.
    windows.take(*handle);
    check(error);
  });
}

void Win_get_group(MPI_Win window, MPI_Group* group) {
  at(group) = groups.add(windows[window]->group);
}

void Win_set_info(MPI_Win window, MPI_Info info) { take_window_hints(*windows[window], info); }

void Win_get_info(MPI_Win handle, MPI_Info* info) {
  Window& window = *windows[handle];
  const std::scoped_lock lock{window.mutex};
  at(info) = make_info(window.hints);
}

}  // namespace

void close_windows() {
  windows.for_each([](const auto& window) { window->epochs.drain(); });
  windows.clear();
}

}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_WINDOWS)
