#pragma once

namespace halyard {

/// Shows a scope as an NVTX range of the domain "Halyard", so that Nsight Systems can tell whose
/// device work it starts. It does nothing unless a profiler is attached, and the build had NVTX.
class ProfilerRange {
 public:
  explicit ProfilerRange(const char* name);
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange();
};

}  // namespace halyard
