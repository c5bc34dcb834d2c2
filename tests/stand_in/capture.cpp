// Capturing a graph: which calls it forbids, and that those spoil it. No graph is made.

#include <algorithm>
#include <map>
#include <utility>

#include "stand_in/state.hpp"

namespace stand_in {
namespace {

struct Capture {
  CUstreamCaptureMode mode{};
  bool is_spoilt = false;
};

std::map<CUstream, Capture>& captures() {
  static auto& all = *new std::map<CUstream, Capture>;
  return all;
}

thread_local CUstreamCaptureMode own_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

template <class Predicate>
CUresult spoil(Predicate is_hit) {
  CUresult result = CUDA_SUCCESS;
  for (auto& [stream, capture] : captures()) {
    if (!is_hit(stream, capture)) continue;
    capture.is_spoilt = true;
    result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  return result;
}

}  // namespace

bool is_capturing(CUstream stream) { return captures().contains(stream); }

CUresult refusal_of_unsafe_call() {
  return spoil([](CUstream /*stream*/, const Capture& capture) {
    return own_mode == CU_STREAM_CAPTURE_MODE_GLOBAL && capture.mode == own_mode;
  });
}

CUresult refusal_to_wait_for(CUstream awaited) {
  const CUresult result = spoil([&](CUstream stream, const Capture& /*capture*/) {
    return stream == awaited || (awaited == nullptr && is_blocking(stream));
  });
  return result != CUDA_SUCCESS ? result : refusal_of_unsafe_call();
}

CUresult refusal_to_wait_for_all() {
  return spoil([](CUstream /*stream*/, const Capture& /*capture*/) { return true; });
}

}  // namespace stand_in

using namespace stand_in;

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, own_mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  const Lock lock{mutex()};
  if (stream == nullptr) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  captures()[stream] = {mode};
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const Lock lock{mutex()};
  *graph = nullptr;
  return captures().extract(stream).mapped().is_spoilt ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                                                       : CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  const Lock lock{mutex()};
  *status = is_capturing(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  const bool is_implicit =
      stream == nullptr &&
      std::ranges::any_of(captures(), [](const auto& entry) { return is_blocking(entry.first); });
  return is_implicit ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : obstacle();
}
