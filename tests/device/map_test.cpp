#include <numeric>

#include "device/gpu.hpp"

namespace test {
namespace {

using halyard::Axis;
using halyard::DeviceMap;
using halyard::Section;

TEST_CASE("A mapping is copied when it is made and freed with its last reference") {
  DeviceMap map;
  Data array = pattern(1000);
  const auto middle = std::span{array}.subspan(100, 50);
  CHECK(thrown_by([&] { map.present(array); }).code == Error::not_present);
  CHECK(thrown_by([&] { map.update_host(array); }).code == Error::not_present);
  map.release(array);

  const MutableView twin = map.map_to(array);
  halyard::copy(array, pattern(1000, 1));
  CHECK(map.map_to(array).data() == twin.data());
  CHECK(map.present(middle).data() == twin.subview(100).data());
  CHECK(map.references(middle) == 3);
  CHECK(bytes_of(twin) == pattern(1000));

  map.map_from(array);
  map.release(middle);
  CHECK(array == pattern(1000, 1));
  map.map_from(array);
  CHECK((array == pattern(1000) && !map.is_present(middle)));

  map.allocate(middle);
  map.allocate(middle);
  CHECK(thrown_by([&] { map.map_to(array); }).code == Error::partly_present);
  CHECK(!map.is_present(array));
  map.erase(middle);
  CHECK(map.references(middle) == 0);

  const Data constant = pattern(10);
  map.map_to(constant);
  CHECK(thrown_by([&] { map.map_from(constant); }).code == Error::bad_argument);
  CHECK(map.is_present(constant));
  CHECK(thrown_by([&] { map.map_to(map.on_device(constant)); }).code == Error::wrong_memory_kind);
}

TEST_CASE("An update moves the elements of its box and no others") {
  const bool queued = GENERATE(false, true);
  const DeviceMap::OnQueue queue = queued ? DeviceMap::OnQueue{Queue{}} : std::nullopt;
  const std::vector<Axis> axes = GENERATE(std::vector<Axis>{{5, 1, 3}, {6, 1, 2, 3}, {7, 2, 4}},
                                          std::vector<Axis>{{5}, {6}, {7, 3, 1}},
                                          std::vector<Axis>{{5, 0, 3, 2}, {6, 2, 2}, {7, 1, 3, 2}},
                                          std::vector<Axis>{{5, 4}, {6}, {7}});
  const auto is_inside = [&](std::size_t index) {
    bool inside = true;
    for (auto axis = axes.rbegin(); axis != axes.rend(); index /= axis++->extent) {
      const std::size_t at = index % axis->extent;
      inside &= at >= axis->first && (at - axis->first) % axis->step == 0 &&
                (at - axis->first) / axis->step < axis->count;
    }
    return inside;
  };
  Buffer pinned{MemoryKind::pinned, 210 * sizeof(int)};
  const std::span<int> array = pinned.as_span<int>();
  const auto finish = [&] { (queue ? *queue : Queue{}).synchronize(); };
  DeviceMap map;
  std::ranges::fill(array, -1);
  map.map_to(array, queue);
  finish();

  std::iota(array.begin(), array.end(), 0);
  map.update_device({array, axes}, queue);
  finish();
  std::vector<int> on_device(array.size());
  halyard::copy(on_device, map.on_device(array));
  std::ranges::fill(array, -2);
  map.update_host({array, axes}, queue);
  finish();
  for (std::size_t i = 0; i < array.size(); ++i) {
    REQUIRE(on_device[i] == (is_inside(i) ? static_cast<int>(i) : -1));
    REQUIRE(array[i] == (is_inside(i) ? static_cast<int>(i) : -2));
  }
}

TEST_CASE("Boxes of one array are mapped apart even where they interleave") {
  DeviceMap map;
  Data grid = pattern(80);
  const auto columns = [&](std::size_t first, std::size_t count) {
    return Section{grid, {{8}, {10, first, count}}};
  };
  const MutableView left = map.map_to(columns(0, 2));
  map.map_to(columns(9, 1));
  CHECK(left.size() == 72);
  CHECK(bytes_of(map.on_device(columns(1, 1)).subview(30, 1)) == Data{grid[31]});
  CHECK(!map.is_present(columns(5, 1)));
  CHECK(thrown_by([&] { map.map_to(columns(1, 2)); }).code == Error::partly_present);
  ++grid.at(79);
  map.map_from(columns(9, 1));
  CHECK((grid == pattern(80) && map.is_present(columns(0, 2))));
}

TEST_CASE("Memory that is released on a queue is not reused before the queue gets there") {
  DeviceMap map;
  const Queue queue;
  Buffer array = buffer_of(MemoryKind::pinned, pattern(5000));
  const Data other = pattern(5000, 1);
  const MutableView twin = map.map_to(array);
  halyard::copy(array, Data(5000));
  Brake brake{queue};
  map.map_from(array, queue);
  CHECK(!map.is_present(array));
  CHECK(map.allocate(other).data() != twin.data());
  CHECK(bytes_of(array) == Data(5000));
  brake.release();
  queue.synchronize();
  CHECK(bytes_of(array) == pattern(5000));
}

TEST_CASE("A mapping outlasts the work of every queue that it was given") {
  const int ending = GENERATE(0, 1, 2);
  CAPTURE(ending);
  const Buffer array = buffer_of(MemoryKind::pinned, pattern(5000));
  const Queue slow;
  const Queue quick;
  Brake brake{slow};
  std::optional<DeviceMap> map{std::in_place};
  const MutableView twin = ending == 0 ? map->allocate(array) : map->map_to(array, slow);
  if (ending == 0) {
    map->present(array);
    map->release(array, slow);
    map->release(array, quick);
    quick.synchronize();
  }
  if (ending == 1) map->release(array);
  map.reset();
  const Buffer meanwhile{MemoryKind::device, 5000};
  CHECK(meanwhile.data() != twin.data());
  brake.release();
  slow.synchronize();
  const Buffer afterwards{MemoryKind::device, 5000};
  CHECK(afterwards.data() == twin.data());
}

}  // namespace
}  // namespace test
