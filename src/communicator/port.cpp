#include "communicator/port.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <deque>

#include "communicator/join.hpp"
#include "communicator/mpi_support.hpp"
#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/text.hpp"
#include "messaging/polling.hpp"
#include "net/locality.hpp"

// A port tells a client when its turn has come, and the client confirms that. Only then are both
// bound to go on, so a client that has timed out never leaves the port's group waiting for it.

namespace halyard::communicator {
namespace {

constexpr MessageId kPortMessage = 0x706f'7274;
constexpr std::chrono::milliseconds kTimeToNoticeFailure{200};

const messaging::Engine& engine_behind(const Worker& worker) {
  return detail::HandleAccess::state_of(worker)->engine;
}

void require_no_failure_in(const Communicator& local) {
  if (const error_code failure = local.failure().error) throw system_error{failure};
}

/// The connection between two leaders.
class LeaderLine {
 public:
  explicit LeaderLine(Endpoint endpoint) : endpoint_{std::move(endpoint)} {}

  void say(const std::string& text) {
    endpoint_.send_data(kPortMessage, ConstView{text.data(), text.size()});
  }

  std::string hear(Timeout timeout = {}) {
    Message message = endpoint_.receive(kPortMessage, Options{.timeout = timeout});
    if (message.size() > GroupOffer::kLongestText) bootstrap::refuse_damage();
    std::string text(message.size(), '\0');
    message.fetch(MutableView{text.data(), text.size()});
    return text;
  }

  // The flush delivers the last text before the endpoint is dropped. Its error is ignored, because
  // the other leader may close as soon as it has that text.
  Swap as_swap(bool speaks_first) && {
    return [line = std::move(*this), speaks_first](const std::string& own) mutable {
      if (speaks_first) line.say(own);
      std::string theirs = line.hear();
      if (speaks_first) return theirs;
      line.say(own);
      std::ignore = attempt([&] { line.endpoint_.flush(); });
      return theirs;
    };
  }

 private:
  Endpoint endpoint_;
};

// A busy listener and an address that leads nowhere both time out, so the addresses take turns.
Endpoint dial_port(Worker& worker, const Communicator& local, const bootstrap::Venue& venue,
                   Clock::time_point deadline) {
  const std::vector<SocketAddress> all = bootstrap::addresses_of(venue.hosts, venue.port);
  std::deque<SocketAddress> left{all.begin(), all.end()};
  error_code error = Error::bad_address;
  for (; !left.empty(); left.pop_front()) {
    require_no_failure_in(local);
    const auto limit = std::min<std::chrono::nanoseconds>(
        deadline - Clock::now(), engine_behind(worker).settings().connect_timeout);
    Endpoint endpoint = worker.connect(
        left.front().to_string(),
        ConnectOptions{.timeout = limit, .key = Key::from_text(venue.secret)}, error);
    if (!error) return endpoint;
    if (Clock::now() >= deadline) break;
    if (error == timed_out()) left.push_back(left.front());
  }
  throw system_error{error};
}

void await_turn(LeaderLine& line, const Communicator& local, Clock::time_point deadline) {
  for (;;) {
    const error_code error = attempt([&] {
      line.hear(std::min<Clock::duration>(deadline - Clock::now(), kTimeToNoticeFailure));
    });
    require_no_failure_in(local);
    if (!error) return;
    if (error != timed_out() || Clock::now() >= deadline) throw system_error{error};
  }
}

/// `move` is `send` or `recv`.
void move_over_socket(detail::Object& worker, pollfd socket, std::span<char> data, auto move) {
  while (!data.empty()) {
    const ssize_t moved = move(socket.fd, data.data(), data.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (moved == 0) throw system_error{end_of_stream(), "the socket has been closed"};
    if (moved > 0) {
      data = data.subspan(static_cast<std::size_t>(moved));
      continue;
    }
    if (errno != EAGAIN && errno != EINTR) throw system_error{last_system_error(), "the socket"};
    detail::poll(worker);
    ::poll(&socket, 1, 1);
  }
}

}  // namespace

GroupPort::GroupPort(Worker& worker, std::string_view address, std::size_t longest_name) {
  bootstrap::Venue venue{.secret = random_secret(), .hosts = {}};
  listener_ = worker.listen(address, {.keys = {{"port", Key::from_text(venue.secret)}}});
  venue.port = listener_.port();
  venue.hosts = parse_address(listener_.address()).value_or(HostAndPort{}).host;
  if (venue.hosts.empty() || venue.hosts == "::" || venue.hosts == "0.0.0.0")
    venue.hosts = offered_addresses(network_of(engine_behind(worker)).interfaces);
  if (venue.hosts.empty()) venue.hosts = "127.0.0.1";
  while (venue.text().size() > longest_name) venue.hosts.erase(venue.hosts.rfind(' '));
  name_ = venue.text();
}

Swap GroupPort::accept(const Communicator& local) {
  for (;;) {
    require_no_failure_in(local);
    error_code error;
    LeaderLine line{listener_.accept(Options{.timeout = kTimeToNoticeFailure}, error)};
    if (error == timed_out()) continue;
    if (error) throw system_error{error, "accepting at a port"};
    error = attempt([&] {
      line.say({});
      line.hear(target_of(local)->engine.settings().connect_timeout);
    });
    if (!error) return std::move(line).as_swap(false);
  }
}

Swap connect_to_port(Worker& worker, const Communicator& local, std::string_view name,
                     Timeout timeout) {
  const auto venue = bootstrap::Venue::parse(trim(name));
  if (!venue || venue->port == 0) throw system_error{Error::bad_address, "that is no port's name"};
  const Clock::time_point deadline = Clock::now() + join_timeout(engine_behind(worker), timeout);
  try {
    LeaderLine line{dial_port(worker, local, *venue, deadline)};
    await_turn(line, local, deadline);
    line.say({});
    return std::move(line).as_swap(true);
  } catch (const system_error& error) {
    require_no_failure_in(local);
    // The port's process is not a rank of any communicator yet, so its death only closes the port.
    throw system_error{error.code() == Error::peer_lost ? Error::listener_closed : error.code(),
                       concat("connecting to port ", venue->port, " of ", venue->hosts)};
  }
}

Swap swap_over_socket(const Communicator& local, int descriptor) {
  return [local, descriptor](const std::string& own) {
    std::string record = bootstrap::record_of(own);
    move_over_socket(*target_of(local), {descriptor, POLLOUT, 0}, record, ::send);
    const auto read = [&](std::size_t size) {
      std::string text(size, '\0');
      move_over_socket(*target_of(local), {descriptor, POLLIN, 0}, text, ::recv);
      return text;
    };
    const auto size = bootstrap::FieldReader{read(sizeof(std::uint32_t))}.number<std::uint32_t>();
    if (size > GroupOffer::kLongestText) bootstrap::refuse_damage();
    return read(size);
  };
}

}  // namespace halyard::communicator
