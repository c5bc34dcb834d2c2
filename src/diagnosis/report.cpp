#include "diagnosis/report.hpp"

#include <algorithm>
#include <span>
#include <type_traits>

namespace halyard::diagnosis {
namespace {

using Counts = std::array<std::uint32_t, 3>;

static_assert(sizeof(Report::Head) + sizeof(Counts) +
                  (Report::kMostOperations * sizeof(Operation)) +
                  (Report::kMostUnmatched * sizeof(Unmatched)) +
                  (Report::kMostMembers * sizeof(Members)) <=
              Report::kLongest);

template <class Record>
void put_records(std::string& bytes, std::span<const Record> records) {
  static_assert(std::has_unique_object_representations_v<Record>);
  if (!records.empty())
    bytes.append(reinterpret_cast<const char*>(records.data()), records.size_bytes());
}

template <class Record>
bool take_records(std::string_view& bytes, std::span<Record> records) {
  if (bytes.size() < records.size_bytes()) return false;
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(records.data()), records.size_bytes()));
  return true;
}

bool is_name(const std::array<char, 16>& name) {
  return name.back() == '\0' && std::ranges::all_of(name, [](char letter) {
           return (letter >= 'a' && letter <= 'z') || letter == '_' || letter == '\0';
         });
}

bool is_time(Duration time) { return time >= Duration{} && time < std::chrono::years{100}; }

bool is_valid(const Report& report) {
  const auto is_rank = [&](int rank) { return rank >= 0 && rank < report.head.size; };
  const auto is_operation = [&](const Operation& operation) {
    return operation.kind <= Operation::Kind::lock && is_name(operation.name) &&
           is_time(operation.waited) &&
           (is_rank(operation.peer) || operation.peer == kAnyRank || operation.peer == kNobody);
  };
  const auto is_range = [&](const Members& range) {
    return is_rank(range.first) && is_rank(range.last) && range.first <= range.last;
  };
  return is_rank(report.head.rank) && is_time(report.head.time) &&
         std::ranges::all_of(report.operations, is_operation) &&
         std::ranges::all_of(report.unmatched, is_rank, &Unmatched::source) &&
         std::ranges::all_of(report.members, is_range);
}

}  // namespace

std::string Report::encode() const {
  const Counts counts{static_cast<std::uint32_t>(operations.size()),
                      static_cast<std::uint32_t>(unmatched.size()),
                      static_cast<std::uint32_t>(members.size())};
  std::string bytes;
  put_records<Head>(bytes, {&head, 1});
  put_records<std::uint32_t>(bytes, counts);
  put_records<Operation>(bytes, operations);
  put_records<Unmatched>(bytes, unmatched);
  put_records<Members>(bytes, members);
  return bytes;
}

std::optional<Report> Report::decode(std::string_view bytes) {
  Report report;
  Counts counts{};
  if (!take_records<Head>(bytes, {&report.head, 1}) ||
      !take_records<std::uint32_t>(bytes, counts) || counts[0] > kMostOperations ||
      counts[1] > kMostUnmatched || counts[2] > kMostMembers)
    return std::nullopt;
  report.operations.resize(counts[0]);
  report.unmatched.resize(counts[1]);
  report.members.resize(counts[2]);
  if (!take_records<Operation>(bytes, report.operations) ||
      !take_records<Unmatched>(bytes, report.unmatched) ||
      !take_records<Members>(bytes, report.members) || !bytes.empty() || !is_valid(report))
    return std::nullopt;
  return report;
}

}  // namespace halyard::diagnosis
