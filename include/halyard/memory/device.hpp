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
  /// The process's default device: `HALYARD_DEVICE`, or else the node-local rank modulo `count()`.
  /// The first call fixes the choice. Throws `no_driver`, `no_device` or `bad_setting`.
  Device();

  /// The device with this CUDA ordinal among the visible ones. Throws `no_driver` or `no_device`.
  explicit Device(int id);

  /// The device that holds device or managed `memory`. Throws `wrong_memory_kind` for other kinds.
  static Device of(ConstView memory);

  /// The number of visible devices, which is zero if there is no driver.
  static int count();

  /// Why `count()` is zero, as `no_driver` or `no_device` with the driver's own words.
  static error_code obstacle();

  [[nodiscard]] int id() const { return id_; }
  [[nodiscard]] std::string name() const;
  /// The GPU's UUID as nvidia-smi prints it. Unlike `id()`, it is the same in all processes.
  [[nodiscard]] std::string uuid() const;

  /// One line of diagnostics: the device, why it was chosen, and whether other ranks will share it.
  [[nodiscard]] std::string describe() const;

  /// Makes this the calling thread's device for the program's own CUDA calls, as `cudaSetDevice`
  /// does.
  void make_current() const;

  bool operator==(const Device&) const = default;

 private:
  int id_;
};

}  // namespace halyard
