#pragma once

#include "core/file_descriptor.hpp"
#include "diagnosis/report.hpp"

namespace halyard::diagnosis {

/// A rank's latest report, in a file in memory that has no name. Its user's other processes find it
/// among the rank's descriptors. Reports go to two slots in turn, each with a checksum, so one is
/// whole wherever the rank is stopped.
class StatusPage {
 public:
  /// It has the version of the format.
  static constexpr const char* kName = "status-of-a-halyard-rank-1";
  static constexpr std::size_t kSlotSize = 8192;
  static constexpr std::size_t kSize = 2 * kSlotSize;

  /// Throws a system error.
  StatusPage();

  void write(const Report& report);
  [[nodiscard]] int descriptor() const { return file_.number(); }

  /// The newest whole report in a copy of a page.
  static std::optional<Report> read(std::string_view page);

 private:
  FileDescriptor file_;
  std::uint64_t writes_ = 0;
};

}  // namespace halyard::diagnosis
