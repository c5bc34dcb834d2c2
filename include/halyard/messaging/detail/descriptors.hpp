#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <cstdint>
#include <halyard/core/export.hpp>
#include <halyard/memory/pieces.hpp>
#include <halyard/memory/queue.hpp>
#include <halyard/messaging/detail/request.hpp>
#include <halyard/messaging/options.hpp>
#include <memory>
#include <string>
#include <utility>
#include <variant>

// Each operation is a descriptor of what to do, which the library submits with a `Request` for the
// outcome. Asio's tokens and the blocking forms are adapters over that.

namespace halyard {

namespace asio = boost::asio;

class HALYARD_API Endpoint;
class HALYARD_API Message;
class Scheduler;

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

// The two hottest descriptors are built and moved field by field. GCC would otherwise clear and
// copy them whole, with wide loads that stall on the narrow stores just before.
struct HALYARD_API SendDescriptor {
  using Result = void;
  static constexpr bool kIsHot = true;

  SendDescriptor(Object* endpoint, MessageId message_id, ConstPieces&& list,
                 const SendOptions& given)
      : target{endpoint}, id{message_id}, pieces{std::move(list)} {
    options.header = {given.header.data(), given.header.size(), given.header.kind()};
    options.protocol = given.protocol;
    options.timeout = given.timeout;
    options.queue = given.queue;
  }
  SendDescriptor(const SendDescriptor&) = default;
  SendDescriptor(SendDescriptor&& other) noexcept
      : SendDescriptor{other.target, other.id, std::move(other.pieces), other.options} {}

  Object* target;
  MessageId id;
  ConstPieces pieces;
  SendOptions options;
};

struct HALYARD_API CallDescriptor {
  using Result = Message;
  static constexpr bool kHasEffects = true;
  static constexpr bool kIsCall = true;

  Object* target;
  MessageId id;
  ConstPieces pieces;
  SendOptions options;
};

struct HALYARD_API ReplyDescriptor {
  using Result = void;
  static constexpr bool kHasEffects = true;

  Object* target;
  protocol::Envelope* call;
  ConstPieces pieces;
  SendOptions options;
  bool is_part = false;
};

struct HALYARD_API NextDescriptor {
  using Result = Message;
  static constexpr bool kHasEffects = true;

  Object* target = nullptr;
  protocol::Envelope* part = nullptr;
  Options options;
};

struct HALYARD_API CancellationWaitDescriptor {
  using Result = void;
  Object* target = nullptr;
  protocol::Envelope* call = nullptr;
  Options options;
};

/// Its target is a client.
struct HALYARD_API ClientCallDescriptor : CallDescriptor {};

struct HALYARD_API ClientConnectDescriptor {
  using Result = Endpoint;
  Object* target = nullptr;
  Options options;
};

struct HALYARD_API DrainDescriptor {
  using Result = void;
  static constexpr bool kHasEffects = true;

  Object* target = nullptr;
  Timeout timeout;
};

enum class From : std::uint8_t { this_endpoint, any_endpoint };

struct HALYARD_API ReceiveDataDescriptor {
  using Result = MessageInfo;
  static constexpr bool kIsHot = true;
  static constexpr bool kCanGiveBack = true;

  ReceiveDataDescriptor(Object* receiver, From source, MessageId message_id, MutablePieces&& list,
                        const Options& given)
      : target{receiver}, from{source}, id{message_id}, pieces{std::move(list)}, options{given} {}
  ReceiveDataDescriptor(const ReceiveDataDescriptor&) = default;
  ReceiveDataDescriptor(ReceiveDataDescriptor&& other) noexcept
      : ReceiveDataDescriptor{other.target, other.from, other.id, std::move(other.pieces),
                              other.options} {}

  Object* target;
  From from;
  MessageId id;
  MutablePieces pieces;
  Options options;
};

struct HALYARD_API ReceiveDescriptor {
  using Result = Message;
  static constexpr bool kCanGiveBack = true;
  Object* target = nullptr;
  From from{};
  MessageId id = 0;
  Options options;
};

struct HALYARD_API FetchDescriptor {
  using Result = void;
  Object* target;
  protocol::Envelope* message;
  MutablePieces pieces;
  Options options;
};

struct HALYARD_API WaitDescriptor {
  enum class For : std::uint8_t { flush, close, end };

  using Result = void;
  Object* target = nullptr;
  For what{};
  Options options;
};

struct HALYARD_API ConnectDescriptor {
  using Result = Endpoint;
  Object* target;
  std::string address;
  ConnectOptions options;
  /// Set by a blocking call that fails: what is known beyond its error code.
  std::string explanation{};
  /// If set, a connect that waits for its server keeps the latest attempt's failure there.
  std::string* latest_failure = nullptr;
};

struct HALYARD_API AcceptDescriptor {
  using Result = Endpoint;
  static constexpr bool kCanGiveBack = true;
  Object* target = nullptr;
  Options options;
};

struct HALYARD_API DeviceWaitDescriptor {
  using Result = void;
  Object* target = nullptr;
  std::variant<Event, Queue> awaited;
  Options options;
};

/// Starts the operation, moving from the descriptor. Any thread may call it.
template <class Descriptor>
HALYARD_API void start(Descriptor& descriptor, Request& request);

/// Runs the operation to its end. With no `error` to set, a failure throws.
template <class Descriptor>
HALYARD_API typename Descriptor::Result run(Descriptor&& descriptor, error_code* error);

/// `submit` is the only way into the library for an operation. It needs the worker lock, and
/// completes the request at once if it can. If it throws, it has started nothing.
/// `describe` says in an exception what a failed blocking call was doing.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define HALYARD_DESCRIPTOR(Descriptor)                   \
  void submit(Descriptor& descriptor, Request& request); \
  std::string describe(const Descriptor& descriptor);    \
  extern template void start(Descriptor&, Request&);     \
  extern template Descriptor::Result run(Descriptor&&, error_code*)
// NOLINTEND(bugprone-macro-parentheses)

HALYARD_DESCRIPTOR(SendDescriptor);
HALYARD_DESCRIPTOR(CallDescriptor);
HALYARD_DESCRIPTOR(ReplyDescriptor);
HALYARD_DESCRIPTOR(NextDescriptor);
HALYARD_DESCRIPTOR(CancellationWaitDescriptor);
HALYARD_DESCRIPTOR(ClientCallDescriptor);
HALYARD_DESCRIPTOR(ClientConnectDescriptor);
HALYARD_DESCRIPTOR(DrainDescriptor);
HALYARD_DESCRIPTOR(ReceiveDataDescriptor);
HALYARD_DESCRIPTOR(ReceiveDescriptor);
HALYARD_DESCRIPTOR(FetchDescriptor);
HALYARD_DESCRIPTOR(WaitDescriptor);
HALYARD_DESCRIPTOR(ConnectDescriptor);
HALYARD_DESCRIPTOR(AcceptDescriptor);
HALYARD_DESCRIPTOR(DeviceWaitDescriptor);

// Like `submit`, for the operations that take a queue. They touch no memory of the user's before
// `Pending::on_queue_turn`.
void submit_held(SendDescriptor& descriptor, Request& request);
void submit_held(CallDescriptor& descriptor, Request& request);
void submit_held(ClientCallDescriptor& descriptor, Request& request) = delete;
void submit_held(ReplyDescriptor& descriptor, Request& request);
void submit_held(ReceiveDataDescriptor& descriptor, Request& request);
void submit_held(FetchDescriptor& descriptor, Request& request);

/// Fails a communicator's collectives on all ranks, because this one will never start the next.
HALYARD_API void abandon_collectives(Object& communicator, const error_code& cause);

/// Returns a pointer that expires with the object's last handle.
HALYARD_API std::weak_ptr<Object> watch(Object& target);

[[noreturn]] HALYARD_API void throw_empty_handle();

/// Cancels one operation, from any thread and at any time.
class HALYARD_API Canceller {
 public:
  Canceller(Object& target, Request& request);
  void cancel() const;

 private:
  std::weak_ptr<Scheduler> scheduler_;
  std::uint64_t ticket_;
};

}  // namespace detail
}  // namespace halyard
