#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <memory>

#include "messaging/engine.hpp"

namespace halyard::messaging {

void drive_with_asio(const std::shared_ptr<Engine>& engine,
                     const boost::asio::any_io_executor& executor);

/// Empty once the execution context is gone.
const boost::asio::any_io_executor& executor_of(Engine& engine);

}  // namespace halyard::messaging
