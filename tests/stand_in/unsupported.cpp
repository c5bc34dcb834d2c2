// What UCX and Open MPI link but do without, such as exports of mapped and pooled memory.

namespace {

constexpr int kNotSupported = 801;

}  // namespace

#define UNSUPPORTED(name) \
  extern "C" int name() { return kNotSupported; }

UNSUPPORTED(cuDeviceGetPCIBusId)
UNSUPPORTED(cuGetProcAddress_v2)
UNSUPPORTED(cuMemExportToShareableHandle)
UNSUPPORTED(cuMemGetAccess)
UNSUPPORTED(cuMemImportFromShareableHandle)
UNSUPPORTED(cuMemPoolDestroy)
UNSUPPORTED(cuMemPoolExportPointer)
UNSUPPORTED(cuMemPoolExportToShareableHandle)
UNSUPPORTED(cuMemPoolGetAccess)
UNSUPPORTED(cuMemPoolImportFromShareableHandle)
UNSUPPORTED(cuMemPoolImportPointer)
UNSUPPORTED(cuMemPoolSetAccess)
UNSUPPORTED(cuMemRangeGetAttribute)

extern "C" const char* nvmlErrorString() { return "the stand-in has no NVML"; }
