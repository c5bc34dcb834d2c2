#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "bootstrap/fields.hpp"

namespace halyard::communicator {

/// Names a process in all jobs: by the first job that it joined, and its rank there.
struct ProcessId {
  std::uint64_t job = 0;
  int rank = 0;

  auto operator<=>(const ProcessId&) const = default;
};

/// What the leader of a group tells the leader of another, so that the two can be bridged.
struct GroupOffer {
  /// No text between two leaders is longer. It leaves room for five million ranks.
  static constexpr std::size_t kLongestText = std::size_t{64} << 20U;

  /// Throws `launcher_failure` unless the record is sound.
  static GroupOffer decode(std::string_view record) {
    bootstrap::FieldReader in{record};
    GroupOffer offer{.nonce = in.number<std::uint64_t>(),
                     .job = in.number<std::uint64_t>(),
                     .locality = in.text(),
                     .failure = in.text(),
                     .leader = in.integer()};
    while (in.has_more()) offer.members.push_back({in.number<std::uint64_t>(), in.rank(INT32_MAX)});
    if (offer.leader < 0 || offer.leader >= std::ssize(offer.members)) bootstrap::refuse_damage();
    return offer;
  }

  [[nodiscard]] std::string encode() const {
    std::string record = bootstrap::record_of(nonce, job, locality, failure, leader);
    for (const ProcessId& member : members) record += bootstrap::record_of(member.job, member.rank);
    return record;
  }

  std::uint64_t nonce = 0;
  /// The job of the group's communicator.
  std::uint64_t job = 0;
  /// Empty unless all members are on one host.
  std::string locality{};
  /// Why the group cannot go on, or empty.
  std::string failure{};
  int leader = 0;
  std::vector<ProcessId> members{};
};

}  // namespace halyard::communicator
