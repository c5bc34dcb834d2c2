#include "diagnosis/words.hpp"

#include <algorithm>
#include <utility>

namespace halyard::diagnosis {
namespace {

using namespace std::chrono_literals;
using Ranges = std::vector<std::pair<int, int>>;

std::string with_commas(std::uint64_t number) {
  std::string digits = concat(number);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string name_bytes(std::uint64_t bytes) {
  return with_commas(bytes) + (bytes == 1 ? " byte" : " bytes");
}

std::string name_ranges(const Ranges& ranges) {
  constexpr std::size_t most_parts = 12;
  std::vector<std::string> parts;
  std::uint64_t left_out = 0;
  for (const auto& [first, last] : ranges) {
    if (parts.size() >= most_parts) {
      left_out += static_cast<std::uint64_t>(last - first) + 1;
    } else if (last - first >= 2) {
      parts.push_back(concat(first, '-', last));
    } else {
      parts.push_back(concat(first));
      if (last != first) parts.push_back(concat(last));
    }
  }
  if (left_out != 0) parts.push_back(concat(left_out, " more"));
  if (parts.empty()) return "no rank";
  if (parts.size() == 1)
    return concat(ranges.front().first == ranges.front().second ? "rank " : "ranks ", parts[0]);
  return concat("ranks ", joined(std::span{parts}.first(parts.size() - 1), ", "), " and ",
                parts.back());
}

std::string name_place(CommunicatorId id, const Report& report) {
  if (id == kWorld) return {};
  Ranges ranges;
  for (const Members& members : report.members) {
    if (members.communicator == id) ranges.emplace_back(members.first, members.last);
  }
  return concat(" on communicator ", name_communicator(id),
                ranges.empty() ? "" : concat(" (", name_ranges(ranges), ')'));
}

std::string name_peer(int peer) { return peer == kAnyRank ? "any rank" : concat("rank ", peer); }

std::string name_tag(int tag) { return tag == kAnyTag ? "any tag" : concat("tag ", tag); }

std::string name_alone(const Operation& operation) {
  switch (operation.kind) {
    case Operation::Kind::collective:
      return concat(operation.name.data(), ' ', with_commas(operation.number));
    case Operation::Kind::agreement:
      return "an agreement";
    case Operation::Kind::receive:
      return "a receive of " + name_tag(operation.tag);
    case Operation::Kind::probe:
      return "a probe for " + name_tag(operation.tag);
    case Operation::Kind::send:
      return "a send of " + name_tag(operation.tag);
    case Operation::Kind::lock:
      break;
  }
  return concat("a lock of rank ", operation.tag, "'s window");
}

template <class Item>
std::string list_items(const std::vector<Item>& items, const Report& report, std::size_t most,
                       bool has_more) {
  std::vector<std::string> parts;
  for (const Item& item : std::span{items}.first(std::min(most, items.size())))
    parts.push_back(describe(item, report));
  if (!parts.empty() && (has_more || items.size() > most)) parts.emplace_back("and more");
  return joined(parts, "; ");
}

}  // namespace

std::string joined(std::span<const std::string> parts, std::string_view between) {
  std::string text;
  for (const std::string& part : parts) text.append(text.empty() ? "" : between).append(part);
  return text;
}

std::string name_ranks(const Ranks& ranks) {
  Ranges ranges;
  for (const int rank : ranks) {
    if (ranges.empty() || ranges.back().second + 1 != rank) ranges.emplace_back(rank, rank);
    ranges.back().second = rank;
  }
  return name_ranges(ranges);
}

std::string name_time(Duration time) {
  if (time < 1s) return concat(time / 1ms, " ms");
  if (time < 2min) return concat(time / 1s, " s");
  return time < 2h ? concat(time / 1min, " min") : concat(time / 1h, " h");
}

std::string name_communicator(CommunicatorId id) {
  return id == kWorld ? "world" : concat(id >> 32U, '.', id & UINT32_MAX);
}

std::string name_operation(const Operation& operation, const Report& report) {
  return name_alone(operation) + name_place(operation.communicator, report);
}

std::string describe(const Operation& operation, const Report& report) {
  using enum Operation::Kind;
  std::string text = name_alone(operation);
  if (operation.kind == send) text += " to " + name_peer(operation.peer);
  if (operation.kind == receive || operation.kind == probe)
    text += " from " + name_peer(operation.peer);
  if (operation.kind == lock && operation.peer >= 0)
    text += ", held by " + name_peer(operation.peer);
  if (operation.bytes != 0) text += ", " + name_bytes(operation.bytes);
  if (operation.has(Operation::kMoves)) text += ", under way";
  const std::string place = name_place(operation.communicator, report);
  return place.empty() ? text : concat(text, ',', place);
}

std::string describe(const Unmatched& message, const Report& report) {
  const std::string place = name_place(message.communicator, report);
  return concat(name_tag(message.tag), " from rank ", message.source, ", ",
                name_bytes(message.bytes), place.empty() ? "" : ",", place);
}

std::string list_operations(const Report& report, std::size_t most) {
  return list_items(report.operations, report, most, report.has(Report::kHasMoreOperations));
}

std::string list_unmatched(const Report& report, std::size_t most) {
  return list_items(report.unmatched, report, most, report.has(Report::kHasMoreUnmatched));
}

}  // namespace halyard::diagnosis
