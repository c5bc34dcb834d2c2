#pragma once

#include <halyard/messaging/detail/request.hpp>

namespace halyard {

/// The request of an operation that a larger one, its `Whole`, consists of.
template <class Result, class Whole>
struct PartOf : detail::RequestOf<Result> {
  /// Prepares it for `submit`. Its end calls that member of the whole with this request, maybe from
  /// inside the protocol.
  template <auto on_done>
  detail::Request& begin(Whole& its_whole) {
    whole = &its_whole;
    this->waiter = detail::Request::Waiter::operation;
    this->consume = tell_whole<on_done>;
    return *this;
  }

  template <auto on_done>
  static void tell_whole(detail::Request& done, detail::Request::Action /*action*/) {
    (static_cast<PartOf&>(done).whole->*on_done)(done);
  }

  [[nodiscard]] bool has_begun() const { return whole != nullptr; }

  Whole* whole = nullptr;
};

}  // namespace halyard
