#pragma once

#include <halyard/core/error.hpp>
#include <halyard/core/export.hpp>
#include <halyard/memory/view.hpp>
#include <string>

namespace halyard {

/// One of the GPUs that this process can see. Halyard works in its primary context, as CUDA's
/// runtime does, and leaves the calling thread's current context as it was.
class HALYARD_API Device {
 public:
  /// The process's own: `HALYARD_DEVICE`, or else the node-local rank modulo `count()`. The first
  /// call decides. Throws `no_driver`, `no_device` or `bad_setting`.
  Device();

  /// As CUDA numbers the visible devices. Throws `no_driver` or `no_device`.
  explicit Device(int id);

  /// The one that holds device or managed memory. Throws `wrong_memory_kind` for any other.
  static Device of(ConstView memory);

  /// Zero with no driver.
  static int count();

  /// Why `count()` is zero, as `no_driver` or `no_device` with the driver's own words.
  static error_code obstacle();

  [[nodiscard]] int id() const { return id_; }
  [[nodiscard]] std::string name() const;
  /// The same for one GPU in all processes, as nvidia-smi prints it.
  [[nodiscard]] std::string uuid() const;

  /// One line for people: the above, why it was chosen, and whether other ranks will share it.
  [[nodiscard]] std::string describe() const;

  /// For the program's own CUDA calls on this thread, as `cudaSetDevice` would.
  void make_current() const;

  bool operator==(const Device&) const = default;

 private:
  int id_;
};

}  // namespace halyard
