#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/file_descriptor.hpp"

namespace halyard::trace {

/// A trace's file, to which any number of processes append. Each keeps a shared lock on it until it
/// exits, so the first of a new run can tell that it is the first, and empties the file.
class File {
 public:
  /// This process's `File` for the path. Throws `bad_setting` if it cannot be written.
  static File& at(const std::string& path);

  explicit File(const std::string& path);

  /// The time of day, in nanoseconds since 1970, from which the file's times count. A viewer reads
  /// them as doubles, which could not hold the whole time.
  [[nodiscard]] std::int64_t origin() const { return origin_; }

  /// Any thread may call it. False, with `errno` set, if it has failed.
  [[nodiscard]] bool append(std::string_view text) const;

 private:
  FileDescriptor file_;
  std::int64_t origin_ = 0;
  /// NFS finds the end of a file and writes there in two steps, unless a lock is held.
  bool locks_to_append_ = false;
};

}  // namespace halyard::trace
