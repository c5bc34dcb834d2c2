#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace halyard::bootstrap {

/// What some ranks tell each other in one round. A rank hears only the topics that it posts to.
struct Topic {
  /// How many ranks post to it, or zero if they do not know.
  std::uint32_t audience = 0;
  /// How many ranks' posts it holds.
  std::uint32_t posters = 1;
  /// The values that ranks give one key are joined in any order, so a shared key travels once.
  std::map<std::string, std::string> entries{};

  [[nodiscard]] bool is_complete() const { return posters == audience; }
};

/// Topics by their names.
using Posts = std::map<std::string, Topic>;

void append_topic(std::string& bytes, const std::string& name, const Topic& topic);
std::string encode_posts(const Posts& posts);

/// Throws `launcher_failure` if the bytes are damaged.
Posts decode_posts(std::string_view bytes);

void merge_posts(Posts& into, Posts more);

}  // namespace halyard::bootstrap
