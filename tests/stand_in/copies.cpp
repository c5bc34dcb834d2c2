// Copies. Pageable memory is read before the call returns, and written after waiting for the
// stream.

#include <cstring>
#include <memory>
#include <vector>

#include "stand_in/state.hpp"

namespace stand_in {
namespace {

struct Rows {
  CUdeviceptr start;
  std::size_t pitch;
};

CUresult copy_rows(Rows to, Rows from, std::size_t width, std::size_t height, CUstream stream) {
  if (width == 0 || height == 0) return CUDA_SUCCESS;
  const auto find = [=](Rows rows) {
    return reach(rows.start, ((height - 1) * rows.pitch) + width);
  };
  Lock lock{mutex()};
  if (find(to) == nullptr || find(from) == nullptr || width > to.pitch || width > from.pitch) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  count("copies");
  const bool to_pageable = kind_at(to.start) == Kind::pageable;
  std::shared_ptr<std::vector<std::byte>> snapshot;
  if (kind_at(from.start) == Kind::pageable && !to_pageable) {
    snapshot = std::make_shared<std::vector<std::byte>>(width * height);
    for (std::size_t row = 0; row < height; ++row) {
      std::memcpy(&(*snapshot)[row * width], find(from) + (row * from.pitch), width);
    }
    from = {reinterpret_cast<CUdeviceptr>(snapshot->data()), width};
  }
  pending_sources().insert(from.start);
  const CUresult result = enqueue(stream, [=, keep = snapshot] {
    pending_sources().erase(pending_sources().find(from.start));
    for (std::size_t row = 0; row < height; ++row) {
      std::memcpy(find(to) + (row * to.pitch), find(from) + (row * from.pitch), width);
    }
    return true;
  });
  lock.unlock();
  return result == CUDA_SUCCESS && to_pageable ? cuStreamSynchronize(stream) : result;
}

bool is_as_stated(CUmemorytype type, CUdeviceptr address) {
  const Lock lock{mutex()};
  const Kind kind = kind_at(address);
  return kind == Kind::managed || (type == CU_MEMORYTYPE_DEVICE) == (kind == Kind::device);
}

}  // namespace

std::multiset<CUdeviceptr>& pending_sources() {
  static auto& all = *new std::multiset<CUdeviceptr>;
  return all;
}

}  // namespace stand_in

using namespace stand_in;

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream stream) {
  return copy_rows({to, size}, {from, size}, size, 1, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream stream) {
  return cuMemcpyAsync(to, from, size, stream);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, std::size_t size) {
  const CUresult result = cuMemcpyAsync(to, reinterpret_cast<CUdeviceptr>(from), size, nullptr);
  return result == CUDA_SUCCESS ? end_blocking_copy(to) : result;
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, std::size_t size) {
  const CUresult result = cuMemcpyAsync(to, from, size, nullptr);
  return result == CUDA_SUCCESS ? end_blocking_copy(to) : result;
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, std::size_t size) {
  const CUresult result = cuMemsetD8Async(to, value, size, nullptr);
  return result == CUDA_SUCCESS ? end_blocking_copy(to) : result;
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* copy, CUstream stream) {
  const auto address = [](CUmemorytype type, const void* host, CUdeviceptr device) {
    return type == CU_MEMORYTYPE_HOST ? reinterpret_cast<CUdeviceptr>(host) : device;
  };
  const CUdeviceptr to = address(copy->dstMemoryType, copy->dstHost, copy->dstDevice);
  const CUdeviceptr from = address(copy->srcMemoryType, copy->srcHost, copy->srcDevice);
  if (!is_as_stated(copy->dstMemoryType, to) || !is_as_stated(copy->srcMemoryType, from)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return copy_rows({to + (copy->dstY * copy->dstPitch) + copy->dstXInBytes, copy->dstPitch},
                   {from + (copy->srcY * copy->srcPitch) + copy->srcXInBytes, copy->srcPitch},
                   copy->WidthInBytes, copy->Height, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, std::size_t size, CUstream stream) {
  const Lock lock{mutex()};
  if (kind_at(to) == Kind::pageable || reach(to, size) == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return enqueue(stream, [=] {
    std::memset(reach(to, size), value, size);
    return true;
  });
}
