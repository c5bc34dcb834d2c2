#pragma once

#include "communicator/one_sided/part.hpp"
#include "communicator/one_sided/update.hpp"

// Accesses to memory that another process of this host has exposed, which the kernel copies.
namespace halyard::communicator::one_sided {

ProcessMark own_process_mark();

/// Whether the kernel lets this process read and write that one.
bool kernel_reaches(const ProcessMark& process);

/// `own` is this rank's control. The error is `peer_closed` if the owner has closed its part, and
/// `peer_lost` if its process has ended.
error_code access_by_kernel(WindowPart& part, PartControl& own, const Access& access,
                            detail::CustomCombine custom);

}  // namespace halyard::communicator::one_sided
