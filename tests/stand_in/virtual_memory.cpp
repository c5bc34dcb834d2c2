// Reserved ranges of addresses, into which a program maps blocks. None can be exported.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "stand_in/heap.hpp"

namespace stand_in {
namespace {

constexpr std::size_t kGranularity = std::size_t{2} << 20U;

// The CPU's view of a range lies right behind it.
std::map<CUdeviceptr, std::size_t, std::greater<>>& reservations() {
  static auto& all = *new std::map<CUdeviceptr, std::size_t, std::greater<>>;
  return all;
}

// A block's handle is its file, and its device.
CUmemGenericAllocationHandle handle_of(int file, int device) {
  return (static_cast<CUmemGenericAllocationHandle>(device) << 32U) | static_cast<unsigned>(file);
}
int file_of(CUmemGenericAllocationHandle handle) { return static_cast<int>(handle); }
int device_in(CUmemGenericAllocationHandle handle) { return static_cast<int>(handle >> 32U); }

}  // namespace
}  // namespace stand_in

using namespace stand_in;

CUresult cuMemGetAllocationGranularity(std::size_t* granularity,
                                       const CUmemAllocationProp* /*properties*/,
                                       CUmemAllocationGranularity_flags /*option*/) {
  *granularity = kGranularity;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr* address, std::size_t size, std::size_t /*alignment*/,
                             CUdeviceptr /*hint*/, unsigned long long /*flags*/) {
  const Lock lock{mutex()};
  void* start = ::mmap(nullptr, 2 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  reservations()[*address = reinterpret_cast<CUdeviceptr>(start)] = size;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, std::size_t size) {
  const Lock lock{mutex()};
  reservations().erase(address);
  ::munmap(pointer_to(address), 2 * size);
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t size,
                     const CUmemAllocationProp* properties, unsigned long long /*flags*/) {
  if ((properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC) != 0)
    return CUDA_ERROR_NOT_SUPPORTED;
  if (size % kGranularity != 0) return CUDA_ERROR_INVALID_VALUE;
  const int file = ::memfd_create("stand-in", MFD_CLOEXEC);
  *handle = handle_of(file, properties->location.id);
  return ::ftruncate(file, static_cast<off_t>(size)) == 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  ::close(file_of(handle));
  return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, std::size_t size, std::size_t /*offset*/,
                  CUmemGenericAllocationHandle handle, unsigned long long /*flags*/) {
  const Lock lock{mutex()};
  const auto [range_start, range_size] = *reservations().lower_bound(address);
  void* bytes = ::mmap(pointer_to(address + range_size), size, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_FIXED, file_of(handle), 0);
  heap().by_start[address] = {.kind = Kind::device,
                              .origin = Origin::mapping,
                              .device = device_in(handle),
                              .start = address,
                              .size = size,
                              .bytes = static_cast<std::byte*>(bytes),
                              .file = ::fcntl(file_of(handle), F_DUPFD_CLOEXEC, 0),
                              .id = ++heap().last_id,
                              .range_start = range_start,
                              .range_size = range_size};
  return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr /*address*/, std::size_t /*size*/,
                        const CUmemAccessDesc* /*rights*/, std::size_t /*count*/) {
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, std::size_t /*size*/) {
  const Lock lock{mutex()};
  const auto entry = heap().by_start.extract(address);
  if (entry.empty()) return CUDA_ERROR_INVALID_VALUE;
  ::mprotect(entry.mapped().bytes, entry.mapped().size, PROT_NONE);
  ::close(entry.mapped().file);
  return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  const Lock lock{mutex()};
  const Allocation allocation = allocation_at(reinterpret_cast<CUdeviceptr>(address));
  if (allocation.origin != Origin::mapping) return CUDA_ERROR_INVALID_VALUE;
  *handle = handle_of(::fcntl(allocation.file, F_DUPFD_CLOEXEC, 0), allocation.device);
  return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties,
                                                CUmemGenericAllocationHandle handle) {
  *properties = {};
  properties->type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties->location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties->location.id = device_in(handle);
  return CUDA_SUCCESS;
}
