#pragma once

#include "transport/ucx/context.hpp"

namespace halyard::messaging {

class RuntimeState final : public ucx::Contexts {
 public:
  using Contexts::Contexts;
};

}  // namespace halyard::messaging
