#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <cstdint>
#include <halyard/core/export.hpp>
#include <halyard/memory/pieces.hpp>
#include <halyard/memory/queue.hpp>
#include <halyard/messaging/detail/completion.hpp>
#include <halyard/messaging/options.hpp>
#include <memory>
#include <string>
#include <utility>
#include <variant>

// The seam between the templates that adapt completion tokens and the compiled library: each
// operation is a request, which the library starts with a completion to fill.
namespace halyard {

namespace asio = boost::asio;

class HALYARD_API Endpoint;
class HALYARD_API Message;

namespace messaging {
class Engine;
}
namespace protocol {
struct Envelope;
}

namespace detail {

/// What a public handle points to.
struct Object {
  messaging::Engine& engine;
  const asio::any_io_executor& executor;
};

// The two hottest are built and moved field by field. GCC would otherwise clear and copy them
// whole, with wide loads that must wait out the narrow stores just before.
struct HALYARD_API SendRequest {
  using Result = void;

  SendRequest(Object* endpoint, MessageId message_id, ConstPieces&& list, const SendOptions& given)
      : target{endpoint}, id{message_id}, pieces{std::move(list)} {
    options.header = {given.header.data(), given.header.size(), given.header.kind()};
    options.protocol = given.protocol;
    options.timeout = given.timeout;
  }
  SendRequest(const SendRequest&) = default;
  SendRequest(SendRequest&& other) noexcept
      : SendRequest{other.target, other.id, std::move(other.pieces), other.options} {}

  Object* target;
  MessageId id;
  ConstPieces pieces;
  SendOptions options;
};

struct HALYARD_API CallRequest {
  using Result = Message;
  static constexpr bool kHasEffects = true;

  Object* target;
  MessageId id;
  ConstPieces pieces;
  SendOptions options;
};

struct HALYARD_API ReplyRequest {
  using Result = void;
  static constexpr bool kHasEffects = true;

  Object* target;
  protocol::Envelope* call;
  ConstPieces pieces;
  SendOptions options;
};

enum class From : std::uint8_t { this_endpoint, any_endpoint };

struct HALYARD_API ReceiveDataRequest {
  using Result = MessageInfo;
  static constexpr bool kCanGiveBack = true;

  ReceiveDataRequest(Object* receiver, From source, MessageId message_id, MutablePieces&& list,
                     const Options& given)
      : target{receiver}, from{source}, id{message_id}, pieces{std::move(list)}, options{given} {}
  ReceiveDataRequest(const ReceiveDataRequest&) = default;
  ReceiveDataRequest(ReceiveDataRequest&& other) noexcept
      : ReceiveDataRequest{other.target, other.from, other.id, std::move(other.pieces),
                           other.options} {}

  Object* target;
  From from;
  MessageId id;
  MutablePieces pieces;
  Options options;
};

struct HALYARD_API ReceiveRequest {
  using Result = Message;
  static constexpr bool kCanGiveBack = true;
  Object* target = nullptr;
  From from{};
  MessageId id = 0;
  Options options;
};

struct HALYARD_API FetchRequest {
  using Result = void;
  Object* target;
  protocol::Envelope* message;
  MutablePieces pieces;
  Options options;
};

struct HALYARD_API WaitRequest {
  enum class For : std::uint8_t { flush, close, end };

  using Result = void;
  Object* target = nullptr;
  For what{};
  Options options;
};

struct HALYARD_API ConnectRequest {
  using Result = Endpoint;
  Object* target;
  std::string address;
  Options options;
};

struct HALYARD_API AcceptRequest {
  using Result = Endpoint;
  static constexpr bool kCanGiveBack = true;
  Object* target = nullptr;
  Options options;
};

struct HALYARD_API DeviceWaitRequest {
  using Result = void;
  Object* target = nullptr;
  std::variant<Event, Queue> awaited;
  Options options;
};

/// Starts the operation, moving from the request. Any thread may call it.
template <class Request>
HALYARD_API void start(Request& request, CompletionOf<typename Request::Result>& completion);

/// Runs the operation to its end. With no `error` to set, a failure throws.
template <class Request>
HALYARD_API typename Request::Result run(Request request, error_code* error);

/// Sends a small message at once, if called from one of the worker's handlers.
HALYARD_API bool try_send(const SendRequest& request);

/// Queues the handler of an operation that `try_send` finished.
HALYARD_API void complete(Object& target, Completion& completion);

/// Expires with the object's last handle.
HALYARD_API std::weak_ptr<Object> watch(Object& target);

[[noreturn]] HALYARD_API void throw_empty_handle();

/// Cancels one operation, from any thread and at any time.
class HALYARD_API Canceller {
 public:
  Canceller(Object& target, Completion& completion);
  void cancel() const;

 private:
  std::weak_ptr<messaging::Engine> engine_;
  std::uint64_t ticket_;
};

}  // namespace detail
}  // namespace halyard
