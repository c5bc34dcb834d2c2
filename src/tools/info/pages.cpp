#include "tools/info/pages.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "core/process.hpp"
#include "diagnosis/status_page.hpp"
#include "progress/observer.hpp"

namespace halyard::info {
namespace {

namespace fs = std::filesystem;
using diagnosis::Operation;
using diagnosis::Report;
using diagnosis::StatusPage;

constexpr auto kSilence = 4 * Observer::kBeat;

// Processes and descriptors come and go meanwhile, so errors only end the list.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator next{folder, error}; !error && next != fs::directory_iterator{};
       next.increment(error))
    entries.push_back(next->path());
  return entries;
}

bool is_own(const struct stat& status) { return status.st_uid == ::geteuid(); }

std::optional<Report> read_page(const fs::path& descriptor) {
  std::error_code error;
  struct stat status{};
  if (fs::read_symlink(descriptor, error) != concat("/memfd:", StatusPage::kName, " (deleted)") ||
      ::stat(descriptor.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || !is_own(status))
    return std::nullopt;
  const int number = ::open(descriptor.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
  if (number < 0) return std::nullopt;
  const FileDescriptor file{number, "open"};
  std::string page(StatusPage::kSize, '\0');
  // The rank may write both slots while they are being copied.
  for (int attempt = 0; attempt < 3; ++attempt) {
    if (::pread(number, page.data(), page.size(), 0) != std::ssize(page)) break;
    if (auto report = StatusPage::read(page)) return report;
  }
  return std::nullopt;
}

int id_in_own_namespace(int process) {
  std::ifstream status = file_reader(concat("/proc/", process, "/status"));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("NSpid:")) text_reader(line.substr(line.rfind('\t'))) >> process;
  }
  return process;
}

diagnosis::Sighting sight(Report report, int process) {
  diagnosis::Sighting sighting{.report = std::move(report)};
  const auto age = std::chrono::steady_clock::now().time_since_epoch() - sighting.report.head.time;
  sighting.silence = std::max(age, diagnosis::Duration{});
  if (age >= kSilence) sighting.state = diagnosis::State::silent;
  // A tracer such as strace stops a rank all the time, but lets it poll.
  const char letter = state_of_process(process).letter;
  if (letter == 'T' || (letter == 't' && sighting.state))
    sighting.state = diagnosis::State::stopped;
  if (sighting.state)
    std::erase_if(sighting.report.operations,
                  [](const Operation& operation) { return operation.has(Operation::kHasEnded); });
  return sighting;
}

}  // namespace

std::map<std::uint64_t, SeenJob> find_jobs() {
  std::map<std::uint64_t, SeenJob> jobs;
  for (const fs::path& folder : entries_of("/proc")) {
    const std::string name = folder.filename();
    int process = 0;
    std::from_chars(name.data(), name.data() + name.size(), process);
    struct stat status{};
    if (process == 0 || ::stat(folder.c_str(), &status) != 0 || !is_own(status)) continue;
    for (const fs::path& descriptor : entries_of(folder / "fd")) {
      auto report = read_page(descriptor);
      // A forked child has its parent's descriptors.
      if (!report || report->head.process != id_in_own_namespace(process)) continue;
      const Report::Head head = report->head;
      SeenJob& job = jobs[head.job];
      job.size = head.size;
      job.processes[head.rank] = process;
      job.sightings[head.rank] = sight(std::move(*report), process);
    }
  }
  return jobs;
}

}  // namespace halyard::info
