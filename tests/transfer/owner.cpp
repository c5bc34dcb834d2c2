#include "transfer/owner.hpp"

#include <unistd.h>

#include <sstream>
#include <tuple>

namespace test {
namespace {

Region zeros(halyard::Worker& worker, MemoryKind kind, Buffer& own) {
  if (kind != MemoryKind::shared) own = Buffer{kind, kRegionSize};
  const Region region = kind == MemoryKind::shared ? Region::allocate(worker, kRegionSize)
                                                   : Region::register_writable(worker, own);
  halyard::copy(region.view(), Data(kRegionSize));
  return region;
}

bool holds_pattern(const Region& region, std::istream& words) {
  std::size_t size = 0;
  std::size_t seed = 0;
  words >> size >> seed;
  const Data found = contents_of(region.view());  // First, before any late write.
  Data expected = pattern(size, seed);
  expected.resize(kRegionSize);
  return found == expected;
}

void own_regions(Child& child) {
  const auto kind = static_cast<MemoryKind>(child.argument);
  Buffer own;
  Region data = zeros(child.worker, kind, own);
  data.publish("data");
  Region constant = Region::allocate(child.worker, 1000, {.kind = kind, .read_only = true});
  halyard::copy(constant.view(), pattern(1000));
  constant.publish("constant");
  const halyard::ProgressThread progress{child.worker};
  // A sanitizer does not see the order that the parent gives the two threads. This call shows it.
  const auto meet_progress_thread = [&] {
    if (kSanitized) std::ignore = child.peer.counters();
  };
  for (std::string answer = "ready";;) {
    meet_progress_thread();
    child.parent.tell(answer);
    std::istringstream words{child.parent.hear()};
    meet_progress_thread();
    std::string order;
    words >> order;
    if (order == "quit") return child.parent.tell();
    if (order == "exec") ::execl("/bin/sleep", "sleep", "60", nullptr);
    if (order == "notified") {
      std::string text(64, ' ');
      text.resize(child.worker.receive_data(7, text).size());
      words = std::istringstream{text};
    }
    if (order == "deregister") data.deregister();
    const halyard::RegionHandle handle = data.handle();
    answer = order == "handle" ? halyard::view_of(handle).as_string() : "no";
    if ((order == "holds" || order == "notified") && holds_pattern(data, words)) answer = "yes";
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Way& way) {
  return out << to_string(way.kind) << ", " << to_string(way.path) << ", " << way.fabric;
}

Owned::Owned(const Way& its_way)
    : Pair{its_way.fabric, own_regions, static_cast<int>(its_way.kind)}, way{its_way} {
  run_until_told(child);
  remote = halyard::open_region(peer, "data", {.path = way.path});
}

bool Owned::holds(std::size_t size, std::size_t seed) {
  return ask("holds " + std::to_string(size) + ' ' + std::to_string(seed)) == "yes";
}

std::string Owned::ask(const std::string& order) {
  child.tell(order);
  return child.hear();
}

Buffer Owned::local(const Data& data) const {
  Buffer buffer{needs_device(way.kind) ? way.kind : MemoryKind::host, data.size()};
  halyard::copy(buffer, data);
  return buffer;
}

Data contents_of(halyard::ConstView memory) {
  Data data(memory.size());
  halyard::copy(data, memory);
  return data;
}

}  // namespace test
