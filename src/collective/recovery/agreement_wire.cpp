// The bytes of an agreement's messages.
#include "bootstrap/fields.hpp"
#include "collective/recovery/agreement.hpp"

namespace halyard::collective {
namespace {

using bootstrap::append_field;

void append_ranks(std::string& bytes, const Agreement::Ranks& ranks) {
  append_field(bytes, static_cast<std::uint32_t>(ranks.size()));
  for (const int rank : ranks) append_field(bytes, rank);
}

/// Reads a count, and calls `take` with as many ranks. Throws unless they rise.
template <class Take>
void read_rising(bootstrap::FieldReader& in, int size, Take take) {
  int last = -1;
  for (auto left = in.number<std::uint32_t>(); left != 0; --left) {
    const int rank = in.rank(size);
    if (rank <= std::exchange(last, rank)) bootstrap::refuse_damage();
    take(rank);
  }
}

}  // namespace

std::string Agreement::Message::encode() const {
  std::string bytes =
      bootstrap::record_of(static_cast<std::uint8_t>(kind), vote.ballot, vote.value.flags);
  for (const Ranks* ranks : {&absent, &vote.value.acknowledged, &vote.value.absent})
    append_ranks(bytes, *ranks);
  append_field(bytes, static_cast<std::uint32_t>(vote.value.words.size()));
  for (const auto& [rank, word] : vote.value.words) bytes += bootstrap::record_of(rank, word);
  return bytes;
}

std::optional<Agreement::Message> Agreement::Message::decode(std::string_view bytes, int size) try {
  bootstrap::FieldReader in{bytes};
  Message message{.kind = static_cast<Kind>(in.number<std::uint8_t>())};
  Value& value = message.vote.value;
  message.vote.ballot = in.number<std::uint32_t>();
  value.flags = in.number<std::uint64_t>();
  for (Ranks* ranks : {&message.absent, &value.acknowledged, &value.absent})
    read_rising(in, size, [&](int rank) { ranks->push_back(rank); });
  read_rising(in, size,
              [&](int rank) { value.words.emplace_back(rank, in.number<std::uint64_t>()); });
  if (message.kind > Kind::commit || in.has_more()) return std::nullopt;
  return message;
} catch (const system_error&) {
  return std::nullopt;
}

}  // namespace halyard::collective
