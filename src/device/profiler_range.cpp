#include "device/profiler_range.hpp"

#ifdef HALYARD_HAS_NVTX
#include <nvtx3/nvToolsExt.h>

namespace halyard {
namespace {

nvtxDomainHandle_t profiler_domain() {
  static auto* const domain = ::nvtxDomainCreateA("Halyard");
  return domain;
}

}  // namespace

ProfilerRange::ProfilerRange(const char* name) {
  nvtxEventAttributes_t range{};
  range.version = NVTX_VERSION;
  range.size = sizeof range;
  range.messageType = NVTX_MESSAGE_TYPE_ASCII;
  range.message.ascii = name;
  ::nvtxDomainRangePushEx(profiler_domain(), &range);
}

ProfilerRange::~ProfilerRange() { ::nvtxDomainRangePop(profiler_domain()); }

}  // namespace halyard
#else
halyard::ProfilerRange::ProfilerRange(const char* /*name*/) {}
halyard::ProfilerRange::~ProfilerRange() = default;
#endif
