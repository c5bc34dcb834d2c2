#include "diagnosis/status_page.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <boost/crc.hpp>
#include <cstring>

namespace halyard::diagnosis {
namespace {

struct SlotHead {
  /// Of the rest of this head, and the report.
  std::uint32_t checksum = 0;
  std::uint32_t size = 0;
  std::uint64_t sequence = 0;
};

static_assert(sizeof(SlotHead) + Report::kLongest <= StatusPage::kSlotSize);

std::uint32_t checksum_of(const SlotHead& head, std::string_view report) {
  boost::crc_32_type digest;
  digest.process_bytes(&head.size, sizeof head.size);
  digest.process_bytes(&head.sequence, sizeof head.sequence);
  digest.process_bytes(report.data(), report.size());
  return digest.checksum();
}

// A write beyond `ulimit -f` would raise SIGXFSZ, and the program may lower that at any time.
bool fits_file_limit() {
  rlimit files{};
  ::getrlimit(RLIMIT_FSIZE, &files);
  return files.rlim_cur >= StatusPage::kSize;
}

}  // namespace

StatusPage::StatusPage() : file_{::memfd_create(kName, MFD_CLOEXEC), "memfd_create"} {
  if (!fits_file_limit()) throw system_error{Error::out_of_memory, "ulimit -f is too low"};
  if (::fchmod(file_.number(), S_IRUSR) != 0 || ::ftruncate(file_.number(), kSize) != 0)
    throw system_error{last_system_error(), "making a status page"};
}

void StatusPage::write(const Report& report) {
  if (!fits_file_limit()) return;
  std::string slot = report.encode();
  SlotHead head{.size = static_cast<std::uint32_t>(slot.size()), .sequence = writes_ + 1};
  head.checksum = checksum_of(head, slot);
  slot.insert(0, reinterpret_cast<const char*>(&head), sizeof head);
  const auto place = static_cast<off_t>(writes_ % 2 * kSlotSize);
  if (::pwrite(file_.number(), slot.data(), slot.size(), place) == std::ssize(slot)) ++writes_;
}

std::optional<Report> StatusPage::read(std::string_view page) {
  std::optional<Report> newest;
  std::uint64_t sequence = 0;
  for (; page.size() >= kSlotSize; page.remove_prefix(kSlotSize)) {
    SlotHead head;
    std::memcpy(&head, page.data(), sizeof head);
    if (head.size > Report::kLongest || head.sequence <= sequence) continue;
    const std::string_view bytes = page.substr(sizeof head, head.size);
    auto report = head.checksum == checksum_of(head, bytes) ? Report::decode(bytes) : std::nullopt;
    if (!report) continue;
    newest = std::move(report);
    sequence = head.sequence;
  }
  return newest;
}

}  // namespace halyard::diagnosis
