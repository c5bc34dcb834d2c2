#include <boost/asio/error.hpp>
#include <halyard/core/call_status.hpp>
#include <halyard/core/error.hpp>
#include <map>
#include <mutex>
#include <string>
#include <tuple>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/fork.hpp"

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
      return "a piece or header has a size but no address, or reaches past the end of its memory";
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
      return "the receiver had the call and may have acted on it, but gave no reply";
    case Error::withdrawn:
      return "the sender withdrew the message before all of it had arrived";
    case Error::not_a_call:
      return "the message is not a call, so it takes no reply";
    case Error::already_replied:
      return "the call already has a reply";
    case Error::already_fetched:
      return "the message has already been fetched";
    case Error::outcome_unknown:
      return "the peer stalled in a cancelled transfer, and has all of it or none";
    case Error::protocol_violation:
      return "the peer sent something that is not Halyard's protocol";
    case Error::version_mismatch:
      return "the peer speaks another version of Halyard's protocol";
    case Error::connection_denied:
      return "the listener turned this client away";
    case Error::transport_failure:
      return "UCX could not set up a transport; HALYARD_LOG_LEVEL=warn shows why";
    case Error::bad_argument:
      return "an argument is out of range, or does not fit the others";
    case Error::out_of_memory:
      return "there is not enough memory";
    case Error::launcher_failure:
      return "the ranks could not meet through their launcher";
    case Error::collective_mismatch:
      return "two ranks called different collectives, or with arguments that do not agree";
    case Error::collective_cancelled:
      return "another rank gave up the collective";
    case Error::no_driver:
      return "there is no usable CUDA driver; halyard-info says why";
    case Error::no_device:
      return "the CUDA driver shows no such device; see CUDA_VISIBLE_DEVICES and HALYARD_DEVICE";
    case Error::wrong_memory_kind:
      return "the memory is not of the kind that was stated, or that is needed here";
    case Error::device_failure:
      return "the CUDA driver reports a failure";
    case Error::not_present:
      return "the host memory is not mapped to the device";
    case Error::partly_present:
      return "the host memory overlaps a mapping without lying within it";
    case Error::no_such_region:
      return "the peer has no such region: it was deregistered, or is another worker's or an "
             "earlier process's";
    case Error::out_of_bounds:
      return "the access reaches past the end of the region";
    case Error::read_only:
      return "the region is read-only";
    case Error::name_taken:
      return "the worker already has a region of this name";
    case Error::path_unavailable:
      return "the region cannot be reached by the path that was asked for";
    case Error::messages_dropped:
      return "clients that have left had sent more messages of this id than the worker keeps for "
             "an id that nothing receives, and the oldest were dropped";
    case Error::would_deadlock:
      return "a handler cannot block on another worker; use the asynchronous form";
    case Error::bad_key:
      return "this process has no usable key; halyard-info says why";
    case Error::wrong_key:
      return "the two sides do not have the same key; copy ~/.config/halyard/key from one host to "
             "the other, or set the same HALYARD_KEY on both";
    case Error::not_served:
      return "the callee has no handler or receive for this id";
    case Error::overloaded:
      return "the server is at its limit of clients, or of this client's pending calls";
    case Error::draining:
      return "the server is draining, and takes nothing new";
    case Error::call_cancelled:
      return "the caller has given up the call, or its deadline has passed";
    case Error::revoked:
      return "a rank has revoked the communicator";
  }
  return "unknown Halyard error";
}

// Categories with one id are equal, also when two copies of the library are loaded.
constexpr std::uint64_t kCategoryId = 0x8d3f'41c2'a96e'b057;

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): Boost's base protects its own
class Category final : public boost::system::error_category {
 public:
  constexpr Category() : error_category{kCategoryId} {}

  [[nodiscard]] const char* name() const noexcept override { return "halyard"; }

  using error_category::message;
  [[nodiscard]] std::string message(int value) const override {
    return describe(static_cast<Error>(value));
  }
};

/// A category that compares equal to `real`, but gives its own text as the message of every code.
// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): Boost's base protects its own
class Explanation final : public boost::system::error_category {
 public:
  Explanation(const error_category& real, std::string text, bool is_of_call_not_run)
      : error_category{real == halyard::error_category()
                           ? kCategoryId
                           : boost::system::detail::system_category_id},
        real_{real},
        text_{std::move(text)},
        is_of_call_not_run_{is_of_call_not_run} {}

  [[nodiscard]] bool is_of_call_not_run() const { return is_of_call_not_run_; }

  [[nodiscard]] const char* name() const noexcept override { return real_.name(); }

  [[nodiscard]] boost::system::error_condition default_error_condition(
      int value) const noexcept override {
    return real_.default_error_condition(value);
  }

  using error_category::message;
  [[nodiscard]] std::string message(int /*value*/) const override { return text_; }

 private:
  const error_category& real_;
  std::string text_;
  bool is_of_call_not_run_;
};

// Texts are never freed, because a program may keep a code for ever. So their number is bounded.
// Those of calls that have not run are made from the others, and need no bound of their own.
error_code with_text(const error_code& code, const std::string& text, bool is_of_call_not_run) {
  constexpr std::size_t most_texts = 16384;
  static auto& known = *new std::map<std::tuple<bool, bool, std::string>, Explanation>;
  static std::mutex mutex;

  const bool ours = code.category() == error_category();
  if (!ours && code.category() != boost::system::system_category()) return code;
  const ForkDelay delay;
  const std::scoped_lock lock{mutex};
  const std::tuple key{ours, is_of_call_not_run, text};
  if (!is_of_call_not_run && known.size() >= most_texts && !known.contains(key)) return code;
  return {code.value(),
          known.try_emplace(key, code.category(), text, is_of_call_not_run).first->second};
}

}  // namespace

[[gnu::noinline]] error_code explained(const error_code& code, const std::string& text) {
  return with_text(code, text, false);
}

error_code not_run(const error_code& failure) {
  if (!may_have_run(failure)) return failure;
  const error_code marked = with_text(failure, failure.message() + " (the call has not run)", true);
  // Only Halyard's and the system's codes can carry the mark.
  return may_have_run(marked) ? not_run(explained(Error::peer_lost, failure.message())) : marked;
}

bool may_have_run(const error_code& result) noexcept {
  // These two end a blocking call before it gets to its worker.
  if (result == Error::empty_handle || result == Error::would_deadlock) return false;
  const auto* explanation = dynamic_cast<const Explanation*>(&result.category());
  return explanation == nullptr || !explanation->is_of_call_not_run();
}

[[gnu::noinline]] error_code explained(const system_error& error) {
  const std::string detail = detail_of(error);
  if (detail.empty()) return error.code();
  const bool ours = error.code().category() == error_category();
  return explained(error.code(), ours ? detail : detail + ": " + error.code().message());
}

std::string detail_of(const system_error& error) {
  const std::string what = error.what();
  const std::size_t end = what.rfind(": " + error.code().message());
  return end == std::string::npos ? std::string{} : what.substr(0, end);
}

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
