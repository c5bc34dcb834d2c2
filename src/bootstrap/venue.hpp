#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace halyard::bootstrap {

/// Where a rank 0 listens, with a random secret. As text it is a ticket, or a store's value.
struct Venue {
  static constexpr std::string_view kPrefix = "halyard:";
  static constexpr std::size_t kSecretSize = 64;
  static constexpr std::size_t kLongestText = 2000;

  /// Nothing unless the text is "halyard:SECRET:PORT:HOST,HOST...".
  static std::optional<Venue> parse(std::string_view text) {
    const auto is_visible = [](char c) { return c > ' ' && c <= '~'; };
    constexpr std::size_t port_start = kPrefix.size() + kSecretSize + 1;
    const std::size_t port_end = text.find(':', port_start);
    if (!text.starts_with(kPrefix) || text.size() > kLongestText || port_end >= text.size() - 1 ||
        text[port_start - 1] != ':' || !std::ranges::all_of(text, is_visible))
      return std::nullopt;
    Venue venue{.secret = std::string{text.substr(kPrefix.size(), kSecretSize)},
                .hosts = std::string{text.substr(port_end + 1)}};
    std::ranges::replace(venue.hosts, ',', ' ');
    const auto [rest, error] = std::from_chars(&text[port_start], &text[port_end], venue.port);
    if (error != std::errc{} || rest != &text[port_end]) return std::nullopt;
    return venue;
  }

  [[nodiscard]] std::string text() const {
    std::string list = hosts;
    std::ranges::replace(list, ' ', ',');
    return std::string{kPrefix} + secret + ':' + std::to_string(port) + ':' + list;
  }

  std::string secret;
  /// Zero if `hosts` is the name of a local socket.
  std::uint16_t port = 0;
  /// Numeric addresses, with blanks between them.
  std::string hosts;
};

}  // namespace halyard::bootstrap
