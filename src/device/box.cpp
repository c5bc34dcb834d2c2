#include "device/box.hpp"

#include <algorithm>
#include <climits>
#include <ranges>

#include "core/text.hpp"
#include "memory/cuda/driver.hpp"
#include "memory/measure.hpp"

namespace halyard {
namespace {

std::size_t checked_count(const Axis& axis, std::size_t number) {
  if (axis.step != 0 && axis.first <= axis.extent) {
    const std::size_t fitting =
        axis.first == axis.extent ? 0 : ((axis.extent - axis.first - 1) / axis.step) + 1;
    if (axis.count == Axis::rest || axis.count <= fitting) return std::min(axis.count, fitting);
  }
  throw system_error{Error::bad_argument,
                     concat("the indices of axis ", number, ", from ", axis.first, " in steps of ",
                            axis.step, ", do not lie within its extent of ", axis.extent)};
}

void require_whole_array(ConstView array, std::size_t element_size, const std::vector<Axis>& axes) {
  std::size_t bytes = element_size;
  bool overflows = false;
  for (const Axis& axis : axes) overflows |= __builtin_mul_overflow(bytes, axis.extent, &bytes);
  if (!overflows && element_size != 0 && bytes == array.size()) return;
  throw system_error{Error::bad_argument,
                     concat("the axes and elements of ", element_size,
                            " bytes do not make up the array's ", array.size(), " bytes")};
}

}  // namespace

void Section::select(ConstView array, std::size_t element_size, const std::vector<Axis>& axes) {
  require_usable(array, "the array");
  if (!cpu_can_access(array.kind())) {
    throw system_error{Error::wrong_memory_kind, "only host memory can be mapped to a device"};
  }
  require_whole_array(array, element_size, axes);
  std::size_t stride = element_size;
  std::size_t start = 0;
  std::size_t span = run_ = element_size;
  bool empty = false;
  for (std::size_t number = axes.size(); number-- > 0; stride *= axes[number].extent) {
    const std::size_t count = checked_count(axes[number], number);
    empty |= count == 0;
    start += axes[number].first * stride;
    if (count <= 1) continue;
    const std::size_t pitch = axes[number].step * stride;
    span += (count - 1) * pitch;
    if (levels_.empty() && pitch == run_) {
      run_ *= count;
    } else if (!levels_.empty() && pitch == levels_.back().count * levels_.back().pitch) {
      levels_.back().count *= count;
    } else {
      levels_.push_back({count, pitch});
    }
  }
  if (empty) run_ = 0;
  cover_ = array.subview(start, empty ? 0 : span);
}

std::size_t Box::size() const {
  std::size_t bytes = section_.run_;
  for (const Section::Level& level : section_.levels_) bytes *= level.count;
  return bytes;
}

std::size_t Box::bytes_below(std::uintptr_t address) const {
  if (address <= address_of(section_)) return 0;
  std::size_t offset = address - address_of(section_);
  std::size_t inside = size();
  std::size_t below = 0;
  for (const auto& level : std::views::reverse(section_.levels_)) {
    const std::size_t passed = std::min(offset / level.pitch, level.count - 1);
    inside /= level.count;
    below += passed * inside;
    offset -= passed * level.pitch;
  }
  return below + std::min(offset, section_.run_);
}

template <class Visitor>
void Box::for_each_offset(std::size_t from, Visitor visit) const {
  const auto visit_level = [&](const auto& self, std::size_t levels, std::size_t offset) -> void {
    if (levels <= from) return visit(offset);
    const Section::Level& level = section_.levels_[levels - 1];
    for (std::size_t i = 0; i < level.count; ++i)
      self(self, levels - 1, offset + (i * level.pitch));
  };
  visit_level(visit_level, section_.levels_.size(), 0);
}

std::size_t Box::shared_with(const Box& other) const {
  const Section& theirs = other.section_;
  if (!overlap(section_.cover_, theirs.cover_)) return 0;
  if (address_of(section_) == address_of(theirs) && section_.run_ == theirs.run_ &&
      section_.levels_ == theirs.levels_) {
    return size();
  }
  if (size() / section_.run_ > other.size() / theirs.run_) return other.shared_with(*this);
  std::size_t shared = 0;
  for_each_offset(0, [&](std::size_t offset) {
    const std::uintptr_t run = address_of(section_) + offset;
    shared += other.bytes_below(run + section_.run_) - other.bytes_below(run);
  });
  return shared;
}

void Box::require_writable() const {
  if (!section_.writable_) throw system_error{Error::bad_argument, "the host array is constant"};
}

void Box::copy(Direction direction, MutableView on_device, const Queue& queue) const {
  if (section_.cover_.empty()) return;
  const cuda::Scope scope{queue.device().id()};
  const bool to_device = direction == Direction::to_device;
  // The driver's two-dimensional copy limits the pitch. Beyond it, each row is copied alone.
  const bool by_rows = !section_.levels_.empty() && section_.levels_.front().pitch < INT_MAX;
  for_each_offset(by_rows ? 1 : 0, [&](std::size_t offset) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): see require_writable
    void* host = const_cast<void*>(section_.cover_.subview(offset).data());
    void* device = on_device.subview(offset).data();
    if (!by_rows) {
      return cuda::check(cuda::driver().copy(to_device ? device : host, to_device ? host : device,
                                             section_.run_, queue.native_handle()),
                         "copying a mapped array");
    }
    const auto [count, pitch] = section_.levels_.front();
    cuda::Copy2d rows{.from = {.type = cuda::MemoryType::host, .host = host, .pitch = pitch},
                      .to = {.type = cuda::MemoryType::device, .device = device, .pitch = pitch},
                      .width = section_.run_,
                      .height = count};
    if (!to_device) std::swap(rows.from, rows.to);
    cuda::check(cuda::driver().copy_2d(&rows, queue.native_handle()), "copying a mapped box");
  });
}

}  // namespace halyard
