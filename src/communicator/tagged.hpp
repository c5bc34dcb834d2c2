#pragma once

#include "collective/arguments.hpp"
#include "communicator/state.hpp"

// The checks of tagged messages. All throw `bad_argument`.

namespace halyard::communicator {

inline void require_tag(int tag) {
  if (tag < 0) collective::refuse("the tag ", tag, " is negative");
}

inline void require_valid(ConstView data) { collective::require_sound(data, "data"); }

inline void check_destination(const job::Group& group, int destination, int tag) {
  require_rank(destination, group.size(), "the destination");
  require_tag(tag);
}

inline void check_receive(const job::Group& group, ConstView data, int source, int tag) {
  if (source < any_source || source >= group.size())
    refuse_rank(source, group.size(), "the source");
  if (tag != any_tag) require_tag(tag);
  require_valid(data);
}

inline std::string describe_source(int rank, int tag) {
  return concat(tag == any_tag ? "any tag" : concat("tag ", tag), " from ",
                rank == any_source ? "any rank" : concat("rank ", rank));
}

}  // namespace halyard::communicator
