#pragma once

#include <halyard/core/export.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "core/file_descriptor.hpp"

namespace halyard::communicator {

/// A text under a name that all of the user's processes can look up. It is a private file below the
/// user's home, which counts only while it is locked, so it ends with its process.
class HALYARD_API PublishedName {
 public:
  /// Throws `name_taken`, or a system error.
  PublishedName(std::string_view name, std::string_view text);
  PublishedName(const PublishedName&) = delete;
  PublishedName& operator=(const PublishedName&) = delete;
  ~PublishedName();

  /// Nothing unless it is published, with a text of at most `longest` characters.
  static std::optional<std::string> look_up(std::string_view name, std::size_t longest);

 private:
  std::string path_;
  FileDescriptor file_;
};

}  // namespace halyard::communicator
