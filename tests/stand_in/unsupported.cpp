// What UCX links but does without: exports of mapped and pooled memory, and NVML.

namespace {

constexpr int kNotSupported = 801;

}  // namespace

#define UNSUPPORTED(name) \
  extern "C" int name() { return kNotSupported; }

UNSUPPORTED(cuGetProcAddress_v2)
UNSUPPORTED(cuMemExportToShareableHandle)
UNSUPPORTED(cuMemImportFromShareableHandle)
UNSUPPORTED(cuMemPoolDestroy)
UNSUPPORTED(cuMemPoolExportPointer)
UNSUPPORTED(cuMemPoolExportToShareableHandle)
UNSUPPORTED(cuMemPoolImportFromShareableHandle)
UNSUPPORTED(cuMemPoolImportPointer)
UNSUPPORTED(cuMemPoolSetAccess)
UNSUPPORTED(cuMemRangeGetAttribute)

extern "C" const char* nvmlErrorString() { return "the stand-in has no NVML"; }
