#include "bootstrap/posts.hpp"

#include "bootstrap/fields.hpp"

namespace halyard::bootstrap {

void append_topic(std::string& bytes, const std::string& name, const Topic& topic) {
  bytes += record_of(name, topic.audience, topic.posters,
                     static_cast<std::uint32_t>(topic.entries.size()));
  for (const auto& [key, value] : topic.entries) {
    append_field(bytes, key);
    append_field(bytes, value);
  }
}

std::string encode_posts(const Posts& posts) {
  std::string bytes;
  for (const auto& [name, topic] : posts) append_topic(bytes, name, topic);
  return bytes;
}

Posts decode_posts(std::string_view bytes) {
  Posts posts;
  for (FieldReader in{bytes}; in.has_more();) {
    Topic& topic = posts[in.text()];
    topic.audience = in.number<std::uint32_t>();
    topic.posters = in.number<std::uint32_t>();
    for (auto left = in.number<std::uint32_t>(); left != 0; --left) {
      std::string& value = topic.entries[in.text()];
      value = in.text();
    }
  }
  return posts;
}

// `merge` moves what is new, and leaves behind what both have.
void merge_posts(Posts& into, Posts more) {
  into.merge(more);
  for (auto& [name, topic] : more) {
    Topic& known = into[name];
    known.posters += topic.posters;
    known.entries.merge(topic.entries);
    for (const auto& [key, value] : topic.entries) known.entries[key] += value;
  }
}

}  // namespace halyard::bootstrap
