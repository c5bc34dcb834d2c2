#pragma once

#include <halyard/transfer/region.hpp>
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

/// `Region::register_writable`, for a layer that has no `Worker`.
Region expose(messaging::Engine& engine, MutableView memory);

}  // namespace halyard::transfer
