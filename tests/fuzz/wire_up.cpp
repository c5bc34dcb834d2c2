#include "fuzz/wire_up.hpp"

#include <cstdlib>

#include "bootstrap/call.hpp"
#include "bootstrap/venue.hpp"
#include "communicator/group_offer.hpp"
#include "job/directory.hpp"

namespace test {
namespace {

namespace bootstrap = halyard::bootstrap;

constexpr int kFuzzedRanks = 3;

void read_posts(std::string_view bytes) {
  bootstrap::Posts posts = bootstrap::decode_posts(bytes);
  const std::string plain = bootstrap::encode_posts(posts);
  if (bootstrap::encode_posts(bootstrap::decode_posts(plain)) != plain) std::abort();
  bootstrap::merge_posts(posts, bootstrap::decode_posts(plain));
}

void read_directory(std::string_view bytes) {
  std::map<std::string, std::string> entries;
  for (bootstrap::FieldReader in{bytes}; in.has_more();) {
    std::string& value = entries[in.text()];
    value = in.text();
  }
  for (const auto& info : halyard::job::Directory{entries, kFuzzedRanks}.peer_infos()) {
    if (info.node < 0 || info.node >= kFuzzedRanks || info.local_rank >= kFuzzedRanks) std::abort();
  }
}

void read_reports(std::string_view bytes) {
  bootstrap::Roll roll{{0, 0, 1}, kFuzzedRanks};
  bootstrap::Deadline now;
  for (bootstrap::FieldReader in{bytes}; in.has_more(); now += std::chrono::seconds{1}) {
    const std::string text = in.text();
    const auto report = bootstrap::Report::decode(text, kFuzzedRanks);
    if (report.encode() != text) std::abort();
    roll.note(report, now);
    roll.take_refusals(now);
    if (roll.is_complete(now, true) && roll.missing().starts_with("rank")) std::abort();
  }
}

void read_ticket(std::string_view text) {
  const auto venue = bootstrap::Venue::parse(std::string{bootstrap::Venue::kPrefix}.append(text));
  if (!venue) return;
  const auto again = bootstrap::Venue::parse(venue->text());
  if (!again || again->text() != venue->text()) std::abort();
}

}  // namespace

void read_wire_up(halyard::Bytes bytes) try {
  if (bytes.empty()) return;
  const std::string_view rest = halyard::ConstView{bytes.subspan(1)}.as_string();
  switch (std::to_integer<int>(bytes.front()) % 6) {
    case 0:
      return read_posts(rest);
    case 1:
      return read_directory(rest);
    case 2:
      return read_reports(rest);
    case 3:
      return read_ticket(rest);
    case 5:
      if (halyard::communicator::GroupOffer::decode(rest).encode() != rest) std::abort();
      return;
    default:
      if (!rest.starts_with(bootstrap::Call::decode(rest).encode())) std::abort();
  }
} catch (const halyard::system_error& error) {
  if (error.code() != halyard::Error::launcher_failure) std::abort();
}

}  // namespace test
