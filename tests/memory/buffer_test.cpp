// The kinds that need no device.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <filesystem>
#include <halyard/dlpack.hpp>
#include <halyard/memory/pieces.hpp>
#include <thread>

#include "memory/shared_arena.hpp"
#include "support/catch.hpp"
#include "support/pattern.hpp"
#include "support/process.hpp"
#include "transport/peer_memory.hpp"

namespace test {
namespace {

using halyard::Buffer;
using halyard::ConstView;
using halyard::Error;
using halyard::MemoryKind;
using halyard::MutableView;

static_assert(std::convertible_to<Buffer&, halyard::MutablePieces>);
static_assert(std::convertible_to<Buffer&, halyard::MutableElements>);
static_assert(std::convertible_to<const Buffer&, halyard::ConstPieces>);
static_assert(!std::convertible_to<const Buffer&, MutableView>);
static_assert(!std::convertible_to<Buffer, MutableView>);

TEST_CASE("Host and shared buffers keep their bytes and know their kind") {
  const MemoryKind kind = GENERATE(MemoryKind::host, MemoryKind::shared);
  const std::size_t size = GENERATE(0U, 1U, 5000U, 17U << 20U);
  const Data data = pattern(size);
  Buffer first{kind, size};
  halyard::copy(first, data);
  const Buffer buffer = std::move(first);
  CHECK(ConstView{buffer}.subview(1).kind() == kind);
  CHECK(reinterpret_cast<std::uintptr_t>(buffer.data()) % 256 == 0);
  CHECK(std::ranges::equal(buffer.as_span<std::uint8_t>(), data));
  if (size != 0) CHECK(halyard::wrap(buffer.data(), size).kind() == kind);
}

TEST_CASE("Many small shared buffers take few descriptors") {
  const auto descriptors = [] {
    return std::ranges::distance(std::filesystem::directory_iterator{"/proc/self/fd"});
  };
  halyard::trim_pools();
  const auto before = descriptors();
  std::deque<Buffer> buffers;
  for (int i = 0; i < 5000; ++i) buffers.emplace_back(MemoryKind::shared, 40'000);
  CHECK(descriptors() - before <= 4);
  buffers.clear();
  halyard::trim_pools();
  CHECK(descriptors() == before);
}

/// Runs `work` in a forked child, and returns its process.
template <class Work>
pid_t fork_to(Work work) {
  const pid_t child = ::fork();
  if (child != 0) return child;
  ::alarm(60);
  work();
  ::_exit(0);
}

bool exits_well(pid_t child) {
  int status = -1;
  ::waitpid(child, &status, 0);
  return status == 0;
}

Buffer shared_full_of(char letter, std::size_t size) {
  Buffer buffer{MemoryKind::shared, size};
  std::ranges::fill(buffer.as_span<char>(), letter);
  return buffer;
}

bool is_full_of(char letter, const Buffer& buffer) {
  return buffer.as_span<char>().front() == letter && buffer.as_span<char>().back() == letter;
}

TEST_CASE("What a forked child makes and frees leaves its parent's shared buffers alone") {
  const std::size_t size = GENERATE(4096U, 17U << 20U);
  Buffer kept = shared_full_of('k', size);
  shared_full_of('u', size);
  const pid_t child = fork_to([&] {
    const Buffer first = shared_full_of('c', size);
    kept = {};
    const Buffer second = shared_full_of('c', size);
    halyard::trim_pools();
    std::raise(SIGSTOP);
    if (!is_full_of('c', first) || !is_full_of('c', second)) ::_exit(1);
  });
  ::waitpid(child, nullptr, WUNTRACED);
  CHECK(is_full_of('k', kept));
  kept = shared_full_of('p', size);
  halyard::trim_pools();
  ::kill(child, SIGCONT);
  CHECK((exits_well(child) && is_full_of('p', kept)));
}

TEST_CASE("A child has shared buffers though another thread used the pool at the fork") {
  if (kSanitized) {
    WARN("SKIPPED because a sanitizer's own allocator may stay locked in the child");
    return;
  }
  Buffer inherited{MemoryKind::shared, 100};
  const std::jthread busy{[](const std::stop_token& stop) {
    while (!stop.stop_requested()) shared_full_of('b', 100);
  }};
  for (int i = 0; i < 50; ++i) {
    REQUIRE(exits_well(fork_to([&] {
      inherited = shared_full_of('c', 100);
      halyard::trim_pools();
    })));
  }
}

/// Whether a peer that maps the buffer finds its bytes there.
bool can_be_mapped(const Buffer& buffer) {
  const auto place = halyard::SharedArena::place_of(buffer);
  halyard::transport::PeerMemory peer{halyard::SharedSegment::Permission::read_only};
  bool is_same = false;
  const auto compare = [&](auto bytes) { is_same = std::ranges::equal(bytes, buffer.as_span()); };
  return place && peer.use(place->arena->expose(place->offset, buffer.size()), compare) && is_same;
}

void replace_a_page(const Buffer& buffer, pid_t writer) {
  const std::size_t page = halyard::page_size();
  if (const auto place = halyard::SharedArena::place_of(buffer))
    place->arena->replace_pages(halyard::round_up(place->offset, page), page, writer);
}

TEST_CASE("No new shared buffer gets pages that were taken from a lost writer") {
  const std::size_t size = GENERATE(200'000U, 17U << 20U);
  const Buffer neighbour = shared_full_of('n', 100);
  Buffer buffer = shared_full_of('a', size);
  replace_a_page(buffer, ::getpid());
  CHECK(!can_be_mapped(buffer));
  buffer = {};
  CHECK(can_be_mapped(shared_full_of('b', size)));
  CHECK((can_be_mapped(neighbour) && is_full_of('n', neighbour)));
}

TEST_CASE("A shared buffer can be mapped again once its lost writer has exited") {
  Buffer buffer{MemoryKind::shared, 200'000};
  const pid_t writer = fork_to([] { ::pause(); });
  replace_a_page(buffer, writer);
  const Data data = pattern(buffer.size());
  halyard::copy(buffer, data);
  CHECK(!can_be_mapped(buffer));
  ::kill(writer, SIGKILL);
  exits_well(writer);
  CHECK((can_be_mapped(buffer) && std::ranges::equal(buffer.as_span<std::uint8_t>(), data)));
}

TEST_CASE("Pages that two writers lost are shared again when both are done and the owner rests") {
  Buffer buffer = shared_full_of('a', 200'000);
  const std::size_t page = halyard::page_size();
  const auto place = halyard::SharedArena::place_of(buffer).value_or(halyard::SharedArena::Place{});
  REQUIRE(place.arena != nullptr);
  halyard::SharedArena& arena = *place.arena;
  const std::size_t start = halyard::round_up(place.offset, page);
  const auto late_writers = halyard::SharedSegment::open(
      arena.expose(start, 3 * page).arena, halyard::SharedSegment::Permission::read_write);
  arena.replace_pages(start + page, 2 * page, ::getpid());
  arena.replace_pages(start, 2 * page, ::getppid());
  halyard::copy(buffer, shared_full_of('b', buffer.size()));
  arena.note_writer_done(start + page, ::getpid());
  CHECK(!can_be_mapped(buffer));
  std::fill_n(late_writers.data() + start, 2 * page, std::byte{'x'});
  CHECK(is_full_of('b', buffer));
  arena.note_writer_done(start, ::getppid());
  CHECK(arena.expose(place.offset, buffer.size(), true).was_never_valid());
  CHECK((can_be_mapped(buffer) && is_full_of('b', buffer)));
}

TEST_CASE("Wrong sizes and kinds of memory are named errors") {
  Data data(100);
  for (const MemoryKind kind : {MemoryKind::host, MemoryKind::shared}) {
    CHECK(thrown_by([&] { return Buffer{kind, SIZE_MAX}; }).code == Error::out_of_memory);
  }
  CHECK(thrown_by([] { return Buffer{MemoryKind::shared, 1ULL << 50U}; }).code ==
        Error::out_of_memory);
  const MutableView false_device{data.data(), data.size(), MemoryKind::device};
  CHECK(thrown_by([&] { return false_device.as_span(); }).code == Error::wrong_memory_kind);
  CHECK(thrown_by([&] { return false_device.as_string(); }).code == Error::wrong_memory_kind);
  CHECK(thrown_by([&] {
          halyard::wrap(static_cast<void*>(data.data()), 100, MemoryKind::shared);
        }).code == Error::wrong_memory_kind);
  const MutableView all = data;
  CHECK(thrown_by([&] { halyard::copy(all.subview(0, 9), all.subview(50, 10)); }).code ==
        Error::bad_argument);
  CHECK(thrown_by([&] { halyard::copy(all.subview(5), all.subview(0, 10)); }).code ==
        Error::bad_argument);
}

TEST_CASE("A buffer goes out through DLPack and comes back without a copy") {
  Buffer buffer{MemoryKind::shared, 24 * sizeof(float)};
  const void* const address = buffer.data();
  const auto type = halyard::element_type_of<float>;
  // NOLINTBEGIN(bugprone-use-after-move): a refusal leaves the buffer as it was
  CHECK(thrown_by([&] { halyard::to_dlpack(std::move(buffer), type, {5, 5}); }).code ==
        Error::bad_argument);
  DLManagedTensor* tensor = halyard::to_dlpack(std::move(buffer), type, {2, 3, 4});
  // NOLINTEND(bugprone-use-after-move)
  const DLTensor& plain = tensor->dl_tensor;
  CHECK(plain.device.device_type == kDLCPU);
  CHECK((plain.dtype.code == kDLFloat && plain.dtype.bits == 32 && plain.ndim == 3));
  CHECK(std::vector(plain.strides, plain.strides + 3) == std::vector<std::int64_t>{12, 4, 1});
  CHECK(halyard::elements_of(plain).element_type() == type);
  const Buffer back = halyard::from_dlpack(tensor);
  CHECK((back.data() == address && back.size() == 96));
}

TEST_CASE("A tensor is deleted once and only if it was taken") {
  std::array<std::int16_t, 8> numbers{};
  std::array<std::int64_t, 2> shape{2, 3};
  std::array<std::int64_t, 2> strides{1, 2};
  int deletions = 0;
  DLManagedTensor tensor{
      {numbers.data(), {kDLCPU, 0}, 2, {kDLInt, 16, 1}, shape.data(), strides.data(), 4},
      &deletions,
      [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  CHECK(contains(thrown_by([&] { halyard::from_dlpack(&tensor); }).what, "not compact"));
  tensor.dl_tensor.strides = nullptr;
  tensor.dl_tensor.device.device_type = kDLOpenCL;
  CHECK(thrown_by([&] { halyard::from_dlpack(&tensor); }).code == Error::wrong_memory_kind);
  tensor.dl_tensor.device.device_type = kDLCPU;
  {
    const Buffer buffer = halyard::from_dlpack(&tensor);
    CHECK((buffer.data() == &numbers[2] && buffer.size() == 12 && deletions == 0));
  }
  CHECK(deletions == 1);
}

TEST_CASE("A stated kind must reach to the end of the view") {
  const halyard::Buffer buffer{MemoryKind::shared, 4096};
  CHECK(thrown_by([&] { halyard::wrap(buffer.data(), 1U << 30U, MemoryKind::shared); }).code ==
        Error::bad_argument);
}

TEST_CASE("A tensor may have no dimension and keeps its kind through DLPack") {
  static_assert(!std::convertible_to<DLTensor&, halyard::MutableElements>);
  static_assert(!std::convertible_to<DLManagedTensor&, halyard::ConstElements>);
  DLManagedTensor* tensor =
      halyard::to_dlpack({MemoryKind::shared, 8}, halyard::element_type_of<double>, {});
  CHECK(tensor->dl_tensor.ndim == 0);
  const halyard::Buffer back = halyard::from_dlpack(tensor);
  CHECK((back.size() == 8 && back.kind() == MemoryKind::shared));
}

}  // namespace
}  // namespace test
