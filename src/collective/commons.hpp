#pragma once

#include <memory>

#include "collective/inquiry.hpp"
#include "collective/job/job.hpp"
#include "collective/scratch.hpp"
#include "collective/wait_set.hpp"

namespace halyard::collective {

/// What a job's communicators share in this process, so that its cost does not grow with their
/// number. It lasts as long as any of them.
struct Commons {
  static std::shared_ptr<Commons> of(const Job& job) {
    std::shared_ptr<Commons> commons = job.board()->commons.lock();
    if (commons == nullptr) job.board()->commons = commons = std::make_shared<Commons>(job);
    return commons;
  }

  explicit Commons(const Job& job)
      : waits{job.engine().loop(), job.board()}, idle_memory{job.engine().loop().poller()} {}

  WaitSet waits;
  IdleMemory idle_memory;
  ScratchPool scratch{idle_memory};
  Inquiry::Load inquiries;
};

}  // namespace halyard::collective
