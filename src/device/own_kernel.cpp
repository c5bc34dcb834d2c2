#include "device/own_kernel.hpp"

#include <utility>

#include "core/explained.hpp"
#include "core/log.hpp"

namespace halyard {
namespace {

// Changes only while the library loads.
constinit OwnKernel* first_kernel = nullptr;

}  // namespace

OwnKernel::OwnKernel(Images images, const char* name)
    : images_{images}, name_{name}, next_{std::exchange(first_kernel, this)} {}

const Kernel* OwnKernel::on(Device device) {
  const std::scoped_lock lock{mutex_};
  const auto [entry, is_new] = by_device_.try_emplace(device.id());
  std::optional<Kernel>& kernel = entry->second;
  if (is_new && images_.fatbin != nullptr) {
    const auto load = [&](const void* image) {
      return attempt([&] { kernel.emplace(image, name_, device); });
    };
    if (const error_code error = load(images_.fatbin); error && load(images_.ptx))
      log(LogLevel::warn, "a slower way takes the place of a kernel: ", error.message());
  }
  return kernel ? &*kernel : nullptr;
}

void OwnKernel::load_all(Device device) {
  for (OwnKernel* kernel = first_kernel; kernel != nullptr; kernel = kernel->next_)
    kernel->on(device);
}

}  // namespace halyard
