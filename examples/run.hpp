#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <exception>
#include <halyard/core/error.hpp>
#include <iostream>
#include <string_view>
#include <utility>

/// A completion token that lets a coroutine's exception out of `io_context::run`.
inline void rethrow(const std::exception_ptr& error) {
  if (error) std::rethrow_exception(error);
}

/// Runs a coroutine, and all that it starts, to the end.
inline void run(boost::asio::io_context& io, boost::asio::awaitable<void> task) {
  boost::asio::co_spawn(io, std::move(task), rethrow);
  io.restart();
  io.run();
}

/// For `ListenOptions::on_refusal`.
inline void print_refusal(std::string_view client, const halyard::error_code& error) {
  std::cerr << "Refused " << client << ": " << error.message() << '\n';
}
