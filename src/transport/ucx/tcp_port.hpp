#pragma once

namespace halyard::ucx {

/// While it lasts, each TCP port that UCX opens on this thread is shielded from strays, such as
/// health checks. Left alone, UCX keeps a descriptor for each silent caller, and closes its port
/// for good when it runs out. This is no defence against a caller that speaks UCX's protocol.
class ShieldedPorts {
 public:
  ShieldedPorts();
  ShieldedPorts(const ShieldedPorts&) = delete;
  ShieldedPorts& operator=(const ShieldedPorts&) = delete;
  ~ShieldedPorts();
};

}  // namespace halyard::ucx
