#pragma once

#include <halyard/collective/communicator.hpp>
#include <halyard/collective/shared_window.hpp>
#include <halyard/core/error.hpp>
#include <halyard/core/limits.hpp>
#include <halyard/core/log.hpp>
#include <halyard/core/version.hpp>
#include <halyard/memory/buffer.hpp>
#include <halyard/memory/device_map.hpp>
#include <halyard/memory/queue.hpp>
#include <halyard/messaging/endpoint.hpp>
#include <halyard/messaging/listener.hpp>
#include <halyard/messaging/message.hpp>
#include <halyard/messaging/runtime.hpp>
#include <halyard/messaging/worker.hpp>
