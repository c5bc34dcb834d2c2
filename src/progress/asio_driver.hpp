#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <memory>

#include "progress/scheduler.hpp"

namespace halyard {

void drive_with_asio(const std::shared_ptr<Scheduler>& scheduler,
                     const boost::asio::any_io_executor& executor);

/// Empty once the execution context is gone.
const boost::asio::any_io_executor& executor_of(Scheduler& scheduler);

}  // namespace halyard
