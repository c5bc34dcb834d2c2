#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

// Hosts that are network namespaces, each with a cable to a router. Their neighbours are static,
// because the kernel's table for ARP is small and serves all namespaces.
namespace simulation {

std::string address_of(int host);

/// Moves this process into a host of its own, which has its own boot id.
void become_host(int host);

/// Makes this process's namespace the router, with a cable to each of these processes' hosts.
void route_between(const std::vector<pid_t>& hosts);

/// After `route_between`. A host that `is_cut_off` has an address, but no route.
void bring_up(int host, bool is_cut_off);

}  // namespace simulation
