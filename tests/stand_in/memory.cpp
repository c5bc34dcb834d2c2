// Allocations. A device's is a file that is mapped twice: once with no access, at the address that
// the program gets.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

#include "stand_in/heap.hpp"

namespace stand_in {
namespace {

constexpr std::size_t kCapacity = std::size_t{4} << 30U;

struct IpcHandle {
  pid_t process;
  int file;
  std::size_t size;
  unsigned long long id;
  CUdeviceptr start;
};

std::map<CUdeviceptr, IpcHandle>& imports() {
  static auto& all = *new std::map<CUdeviceptr, IpcHandle>;
  return all;
}

CUresult map(Kind kind, Origin origin, int file, std::size_t size, CUdeviceptr* address) {
  void* bytes = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (bytes == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<CUdeviceptr>(
      kind == Kind::device ? ::mmap(nullptr, size, PROT_NONE, MAP_SHARED, file, 0) : bytes);
  heap().by_start[*address] = {
      kind, origin,          current_device(), *address, size, static_cast<std::byte*>(bytes),
      file, ++heap().last_id};
  heap().used += size;
  return CUDA_SUCCESS;
}

CUresult allocate(Kind kind, std::size_t size, CUdeviceptr* address,
                  Origin origin = Origin::allocator) {
  const Lock lock{mutex()};
  if (obstacle() != CUDA_SUCCESS) return obstacle();
  if (const CUresult refusal = refusal_of_unsafe_call()) return refusal;
  if (size == 0) return CUDA_ERROR_INVALID_VALUE;
  if (size > kCapacity || heap().used + size > kCapacity) return CUDA_ERROR_OUT_OF_MEMORY;
  const int file = ::memfd_create("stand-in", MFD_CLOEXEC);
  if (::ftruncate(file, static_cast<off_t>(size)) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  count("allocations");
  return map(kind, origin, file, size, address);
}

CUresult release(CUdeviceptr address) {
  Lock lock{mutex()};
  if (const CUresult refusal = refusal_of_unsafe_call()) return refusal;
  wait_for_all_streams(lock);
  const auto entry = heap().by_start.extract(address);
  if (entry.empty()) return CUDA_ERROR_INVALID_VALUE;
  const Allocation& gone = entry.mapped();
  count(gone.origin == Origin::import ? "unmappings" : "frees");
  imports().erase(address);
  ::munmap(gone.bytes, gone.size);
  if (gone.kind == Kind::device) ::munmap(pointer_to(address), gone.size);
  ::close(gone.file);
  heap().used -= gone.size;
  return CUDA_SUCCESS;
}

template <class Value>
void answer(void* place, Value value) {
  std::memcpy(place, static_cast<const void*>(&value), sizeof(Value));
}

bool can_be_exported(const Allocation& allocation) {
  return allocation.kind == Kind::device && allocation.origin == Origin::allocator;
}

void describe(const Allocation& allocation, CUpointer_attribute attribute, void* place) {
  const bool known = allocation.kind != Kind::pageable;
  const unsigned type = allocation.kind == Kind::pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return answer<void*>(
          place, known && allocation.origin != Origin::pool && allocation.origin != Origin::mapping
                     ? context_of(allocation.device)
                     : nullptr);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return answer(place, known ? type : 0U);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return answer(place, allocation.kind == Kind::managed ? 1U : 0U);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return answer(place, can_be_exported(allocation) ? 1U : 0U);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
      return answer(place, allocation.has_synchronous_copies ? 1U : 0U);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return answer(place, known ? allocation.device : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return answer(place, allocation.id);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return answer(place, allocation.range_start);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return answer(place, allocation.range_size);
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
      return answer(place, allocation.start);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
      return answer(place, allocation.size);
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return answer(place, std::uint64_t{0});
    default:
      return answer(place, 0U);
  }
}

}  // namespace

Heap& heap() {
  static Heap& only = *new Heap;
  return only;
}

Allocation allocation_at(CUdeviceptr address) {
  const auto found = heap().by_start.lower_bound(address);
  const bool has = found != heap().by_start.end() && address - found->first < found->second.size;
  return has ? found->second : Allocation{};
}

bool has_synchronous_copies(CUdeviceptr address) {
  return allocation_at(address).has_synchronous_copies ||
         (context_flags(current_device()) & CU_CTX_SYNC_MEMOPS) != 0;
}

Kind kind_at(CUdeviceptr address) { return allocation_at(address).kind; }

std::byte* reach(CUdeviceptr address, std::size_t size) {
  const Allocation allocation = allocation_at(address);
  if (allocation.kind == Kind::pageable) return static_cast<std::byte*>(pointer_to(address));
  for (Allocation last = allocation; address + size > last.start + last.size;) {
    last = allocation_at(last.start + last.size);
    if (last.range_start != allocation.range_start) return nullptr;
  }
  return allocation.bytes + (address - allocation.start);
}

}  // namespace stand_in

using namespace stand_in;

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t size) {
  return allocate(Kind::device, size, address);
}

CUresult cuMemAllocManaged(CUdeviceptr* address, std::size_t size, unsigned /*flags*/) {
  return allocate(Kind::managed, size, address);
}

CUresult cuMemHostAlloc(void** pointer, std::size_t size, unsigned /*flags*/) {
  CUdeviceptr address = 0;
  const CUresult result = allocate(Kind::pinned, size, &address);
  *pointer = pointer_to(address);
  return result;
}

CUresult cuMemAllocAsync(CUdeviceptr* address, std::size_t size, CUstream /*stream*/) {
  return allocate(Kind::device, size, address, Origin::pool);
}

CUresult cuMemFree(CUdeviceptr address) { return release(address); }
CUresult cuMemFreeHost(void* pointer) { return release(reinterpret_cast<CUdeviceptr>(pointer)); }

CUresult cuMemHostRegister(void* /*pointer*/, std::size_t /*size*/, unsigned /*flags*/) {
  return CUDA_SUCCESS;
}
CUresult cuMemHostUnregister(void* /*pointer*/) { return CUDA_SUCCESS; }

CUresult cuMemGetAddressRange(CUdeviceptr* start, std::size_t* size, CUdeviceptr address) {
  const Lock lock{mutex()};
  const Allocation allocation = allocation_at(address);
  if (allocation.kind == Kind::pageable) return CUDA_ERROR_NOT_FOUND;
  if (start != nullptr) *start = allocation.start;
  if (size != nullptr) *size = allocation.size;
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** places,
                                CUdeviceptr address) {
  const Lock lock{mutex()};
  stand_in::count("look-ups");
  for (unsigned i = 0; i < count; ++i) describe(allocation_at(address), attributes[i], places[i]);
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* place, CUpointer_attribute attribute, CUdeviceptr address) {
  const Lock lock{mutex()};
  if (kind_at(address) == Kind::pageable) return CUDA_ERROR_INVALID_VALUE;
  return cuPointerGetAttributes(1, &attribute, &place, address);
}

// The only attribute that can be set is SYNC_MEMOPS.
CUresult cuPointerSetAttribute(const void* value, CUpointer_attribute /*attribute*/,
                               CUdeviceptr address) {
  Lock lock{mutex()};
  const Allocation allocation = allocation_at(address);
  if (allocation.kind == Kind::pageable) return CUDA_ERROR_INVALID_VALUE;
  if (allocation.origin != Origin::allocator) return CUDA_ERROR_NOT_SUPPORTED;
  heap().by_start[allocation.start].has_synchronous_copies =
      *static_cast<const unsigned*>(value) != 0;
  wait_for_blocking_copies(lock);
  return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  const Lock lock{mutex()};
  const Allocation allocation = allocation_at(address);
  if (!can_be_exported(allocation)) return CUDA_ERROR_INVALID_VALUE;
  count("exports");
  *handle = {};
  answer(handle,
         IpcHandle{::getpid(), allocation.file, allocation.size, allocation.id, allocation.start});
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned /*flags*/) {
  const Lock lock{mutex()};
  if (obstacle() != CUDA_SUCCESS) return obstacle();
  if (const CUresult refusal = refusal_of_unsafe_call()) return refusal;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the tests set it before they start
  if (std::getenv("STAND_IN_NO_IPC") != nullptr) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  IpcHandle theirs{};
  std::memcpy(&theirs, &handle, sizeof theirs);
  if (theirs.process == ::getpid()) return CUDA_ERROR_INVALID_CONTEXT;
  for (const auto& [mapped, old] : imports()) {
    if (old.process == theirs.process && old.id != theirs.id &&
        old.start < theirs.start + theirs.size && theirs.start < old.start + old.size)
      return CUDA_ERROR_ALREADY_MAPPED;
  }
  const std::string path =
      "/proc/" + std::to_string(theirs.process) + "/fd/" + std::to_string(theirs.file);
  const int file = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return CUDA_ERROR_INVALID_HANDLE;
  count("imports");
  const CUresult result = map(Kind::device, Origin::import, file, theirs.size, address);
  if (result == CUDA_SUCCESS) imports()[*address] = theirs;
  return result;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  if (const Lock lock{mutex()};
      pending_sources().lower_bound(address) !=
      pending_sources().lower_bound(address + allocation_at(address).size))
    count("unmappings under a copy");
  return release(address);
}
