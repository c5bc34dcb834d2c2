#pragma once

#include <memory>
#include <utility>

#include "messaging/handles.hpp"
#include "transfer/registration.hpp"

namespace halyard::transfer {

/// The state of a `Region`, which belongs to the first worker that serves it.
struct RegionState final : messaging::Handle {
  explicit RegionState(std::shared_ptr<Registration> added)
      : Handle{added->engine()}, registration{std::move(added)} {}

  std::shared_ptr<Registration> registration;
  Provenance provenance;
};

}  // namespace halyard::transfer
