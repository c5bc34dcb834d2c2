#pragma once

#include "collective/arguments.hpp"
#include "communicator/state.hpp"

// The checks of tagged messages. All throw `bad_argument`.

namespace halyard::communicator {

inline void require_tag(int tag) {
  if (tag < 0) collective::refuse("the tag ", tag, " is negative");
}

inline void require_valid(ConstView data) { collective::require_sound(data, "data"); }

inline bool is_rank(const job::Group& group, int rank) {
  return static_cast<unsigned>(rank) < static_cast<unsigned>(group.size());
}

inline bool is_rank_or_any(const job::Group& group, int source) {
  return source >= any_source && source < group.size();
}

inline void check_destination(const job::Group& group, int destination, int tag) {
  if (destination != null_rank) require_rank(destination, group.size(), "the destination");
  require_tag(tag);
}

inline void check_receive(const job::Group& group, ConstView data, int source, int tag) {
  if (!is_rank_or_any(group, source) && source != null_rank)
    refuse_rank(source, group.size(), "the source");
  if (tag != any_tag) require_tag(tag);
  require_valid(data);
}

/// For a receive or a probe whose source is no rank: completes it if that is `null_rank`.
[[gnu::cold, gnu::noinline]] inline void receive_from_nobody(
    const detail::TaggedReceiveDescriptor& receive, Request& request) {
  check_receive(communicator_of(*receive.target).group(), receive.data, receive.rank, receive.tag);
  static_cast<RequestOf<Status>&>(request).result = {.source = null_rank};
  receive.target->engine.complete(request);
}

// Like `submit`, through the mailbox of partitioned messages. They check nothing, and take any tag.
void submit_partitioned(const detail::TaggedSendDescriptor& send, Request& request);
void submit_partitioned(const detail::TaggedReceiveDescriptor& receive, Request& request);

inline std::string describe_source(int rank, int tag) {
  return concat(tag == any_tag ? "any tag" : concat("tag ", tag), " from ",
                rank == any_source ? "any rank" : concat("rank ", rank));
}

}  // namespace halyard::communicator
