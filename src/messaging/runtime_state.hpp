#pragma once

#include "core/key.hpp"
#include "core/text.hpp"
#include "transport/ucx/context.hpp"

namespace halyard::messaging {

class RuntimeState final : public ucx::Contexts {
 public:
  using Contexts::Contexts;

  [[nodiscard]] const DefaultKey& default_key() const { return default_key_; }

 private:
  DefaultKey default_key_{environment};
};

}  // namespace halyard::messaging
