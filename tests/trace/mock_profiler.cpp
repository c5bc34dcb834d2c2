// Stands in for a profiler that NVTX loads by NVTX_INJECTION64_PATH. It prints each range.
#if __has_include(<nvtx3/nvToolsExt.h>)
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <cstdio>

namespace {

nvtxDomainHandle_t create_domain(const char* name) {
  std::fprintf(stderr, "nvtx domain %s\n", name);
  return nullptr;
}

int push_range(nvtxDomainHandle_t /*domain*/, const nvtxEventAttributes_t* range) {
  std::fprintf(stderr, "nvtx push %s\n", range->message.ascii);
  return 0;
}

int pop_range(nvtxDomainHandle_t /*domain*/) {
  std::fputs("nvtx pop\n", stderr);
  return 0;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): NVTX's name
extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  const auto* callbacks =
      static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size) == 0) return 0;
  *table[NVTX_CBID_CORE2_DomainCreateA] = reinterpret_cast<NvtxFunctionPointer>(create_domain);
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = reinterpret_cast<NvtxFunctionPointer>(push_range);
  *table[NVTX_CBID_CORE2_DomainRangePop] = reinterpret_cast<NvtxFunctionPointer>(pop_range);
  return 1;
}
#endif
