#include <boost/asio/error.hpp>
#include <halyard/core/error.hpp>
#include <string>

#include "core/asio_errors.hpp"

namespace halyard {
namespace {

const char* describe(Error error) {
  switch (error) {
    case Error::buffer_too_small:
      return "the buffer is smaller than the message, which is still there to receive";
    case Error::header_too_large:
      return "the header is over 8192 bytes; move the rest into a piece";
    case Error::too_many_pieces:
      return "the list has over 65536 pieces; merge some or send several messages";
    case Error::invalid_piece:
      return "a piece or header has a size but no address, or an impossible size";
    case Error::eager_too_large:
      return "the message is too large for forced eager; use automatic or rendezvous";
    case Error::too_many_pending:
      return "a million sends to this peer are unfinished; wait for some of them";
    case Error::bad_address:
      return "the address is not host:port, tcp://host:port or [IPv6]:port";
    case Error::bad_setting:
      return "a setting has an invalid value";
    case Error::empty_handle:
      return "the object is default-constructed, moved from, or the result of a failed operation";
    case Error::endpoint_closed:
      return "the endpoint was closed on this side";
    case Error::listener_closed:
      return "the listener is closed";
    case Error::worker_closed:
      return "the worker has been destroyed";
    case Error::peer_closed:
      return "the peer closed the connection before it had the message";
    case Error::peer_lost:
      return "the peer died, aborted the connection or cannot be reached";
    case Error::rejected:
      return "the receiver dropped the message without fetching it";
    case Error::no_reply:
      return "the receiver dropped the call without replying";
    case Error::withdrawn:
      return "the sender withdrew the message before it was fetched";
    case Error::not_a_call:
      return "the message is not a call, so it takes no reply";
    case Error::already_replied:
      return "the call already has a reply";
    case Error::already_fetched:
      return "the message has already been fetched";
    case Error::outcome_unknown:
      return "the peer stalled in a cancelled transfer, so the endpoint was closed by force";
    case Error::protocol_violation:
      return "the peer sent something that is not Halyard's protocol";
    case Error::version_mismatch:
      return "the peer speaks another version of Halyard's protocol";
    case Error::connection_denied:
      return "the listener turned this client away";
    case Error::transport_failure:
      return "UCX could not set up a transport; HALYARD_LOG_LEVEL=warn shows why";
  }
  return "unknown Halyard error";
}

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): Boost's base protects its own
class Category final : public boost::system::error_category {
 public:
  // The id keeps codes equal when two copies of the library are loaded.
  constexpr Category() : error_category{0x8d3f'41c2'a96e'b057} {}

  [[nodiscard]] const char* name() const noexcept override { return "halyard"; }

  using error_category::message;
  [[nodiscard]] std::string message(int value) const override {
    return describe(static_cast<Error>(value));
  }
};

}  // namespace

const boost::system::error_category& error_category() noexcept {
  static const Category category;
  return category;
}

error_code make_error_code(Error error) noexcept {
  return {static_cast<int>(error), error_category()};
}

error_code aborted() { return boost::asio::error::operation_aborted; }
error_code timed_out() { return boost::asio::error::timed_out; }
error_code end_of_stream() { return boost::asio::error::eof; }
error_code host_not_found() { return boost::asio::error::host_not_found; }

}  // namespace halyard
