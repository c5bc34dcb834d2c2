#pragma once

#include <halyard/core/detail/block.hpp>
#include <memory>
#include <utility>

#include "progress/scheduler.hpp"

namespace halyard {

/// A request that owns itself. Once it is done, `then` gets it outside the protocol's callbacks,
/// and so may start further operations.
template <class Result, class Then>
class Continuation final : public RequestOf<Result>, public detail::Cached, private DeferredTask {
 public:
  Continuation(Loop& loop, Then then) : RequestOf<Result>{}, loop_{loop}, then_{std::move(then)} {
    this->waiter = Request::Waiter::operation;
    this->consume = [](Request& request, Request::Action /*action*/) {
      auto& self = static_cast<Continuation&>(request);
      self.loop_.defer(self);
    };
  }

 private:
  void run_deferred() override {
    const std::unique_ptr<Continuation> self{this};
    then_(static_cast<const RequestOf<Result>&>(*this));
  }

  Loop& loop_;
  Then then_;
};

/// The result must be submitted.
template <class Result, class Then>
Request& continue_with(Scheduler& scheduler, Then then) {
  return *new Continuation<Result, Then>{scheduler.loop(), std::move(then)};
}

}  // namespace halyard
