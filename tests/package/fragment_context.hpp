#pragma once

// What the manual's fragments of code take for granted.

#include <spdlog/spdlog.h>

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/experimental/awaitable_operators.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <halyard/halyard.hpp>
#include <map>
#include <string>
#include <vector>

namespace asio = boost::asio;
using namespace std::literals;
using namespace asio::experimental::awaitable_operators;
using asio::as_tuple, asio::use_awaitable, halyard::Protocol;

extern halyard::Runtime runtime;
extern halyard::Worker worker;
extern halyard::Endpoint peer, server;
extern halyard::Communicator world;
extern halyard::MessageId id, kStore, kLoad, kList, kReady;
extern halyard::SendOptions options;
extern halyard::error_code error;
extern halyard::Kernel kernel;
extern halyard::Grid shape;
extern halyard::Queue queue;
extern asio::steady_timer timer;
extern asio::detached_t token;
extern std::string key, value, meta, flat;
extern std::map<std::string, std::string> values;
extern std::vector<halyard::ConstView> pieces;
extern std::vector<halyard::WriteBlock> blocks;
extern std::vector<float> grid;
extern std::size_t count, size;

std::vector<float> compute(int rank);
