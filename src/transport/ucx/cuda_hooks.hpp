#pragma once

#include <cstdint>

#include "core/intrusive_list.hpp"

// Stands between UCX's CUDA module and the driver.
namespace halyard::ucx {

/// Gives UCX Halyard's cache of IPC mappings, and keeps its calls from waiting for a held stream or
/// spoiling a graph that another thread is capturing. The module must be loaded. False if that
/// cannot be done.
bool hook_cuda_module();

/// Notices if UCX stages device memory through the host, which it does silently between GPUs that
/// cannot map each other.
class StagingWatch : public ListHook<StagingWatch> {
 public:
  /// `start` is that of the memory that UCX is about to send or receive.
  explicit StagingWatch(const void* start);
  StagingWatch(const StagingWatch&) = delete;
  StagingWatch& operator=(const StagingWatch&) = delete;
  ~StagingWatch();

  enum class Sight : std::uint8_t { no_copy, unclear, staging };
  [[nodiscard]] Sight sight() const;

  static void note_copy(const void* to, const void* from);

 private:
  const void* start_;
  Sight sight_ = Sight::no_copy;
};

}  // namespace halyard::ucx
