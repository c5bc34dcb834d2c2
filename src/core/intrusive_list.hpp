#pragma once

#include <boost/intrusive/list.hpp>
#include <type_traits>

namespace halyard {

/// A base class that lets an object sit in one list per tag, and leave it without knowing which.
template <class Tag = void>
using ListHook =
    boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class Item, class Tag = void>
struct List : boost::intrusive::list<Item, boost::intrusive::base_hook<ListHook<Tag>>,
                                     boost::intrusive::constant_time_size<false>> {
  /// Boost's own also tests for a state that a list never has, and hot paths ask this often.
  [[nodiscard]] bool empty() const { return this->begin() == this->end(); }
};

template <class Tag = void>
void leave_list(std::type_identity_t<ListHook<Tag>>& item) {
  item.unlink();
}

template <class Tag = void>
bool in_list(const std::type_identity_t<ListHook<Tag>>& item) {
  return item.is_linked();
}

}  // namespace halyard
