#include "job/note_courier.hpp"

#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>
#include <list>
#include <utility>

#include "core/explained.hpp"
#include "core/log.hpp"
#include "job/rank_dialer.hpp"
#include "net/tcp.hpp"

namespace halyard::job {
namespace {

class Delivery {
 public:
  Delivery(Poller& poller, Clock::duration patience, NoteCourier::Parcel parcel)
      : poller_{poller}, patience_{patience}, parcel_{std::move(parcel)} {
    dial({});
  }

  [[nodiscard]] bool is_over() const { return is_over_; }
  /// Why the rank, which may be present, has not got the note.
  [[nodiscard]] const error_code& failure() const { return failure_; }

 private:
  static constexpr std::chrono::milliseconds kPause{10};
  static constexpr std::chrono::milliseconds kLookInterval{1};

  void dial(Clock::duration pause) {
    dialer_ = std::make_unique<RankDialer>(
        poller_, patience_, parcel_.contact, pause,
        [this](const error_code& error, Socket socket, const SocketAddress& /*address*/) {
          is_over_ = error.failed();
          if (!error) return write(std::move(socket));
          if (!is_refusal(error)) failure_ = error;
        });
  }

  void write(Socket socket) {
    socket_ = std::move(socket);
    tcp::keep_alive(socket_, patience_);
    if (socket_.write(ConstView{parcel_.bytes}.as_span())) return dial(kPause);
    look();
  }

  // The kernel has no event for an acknowledgement.
  void look() {
    if (socket_.connect_result()) return dial(kPause);
    is_over_ = tcp::unacknowledged_bytes(socket_) == 0;
    if (!is_over_) poller_.start_timer(next_look_, kLookInterval);
  }

  Poller& poller_;
  Clock::duration patience_;
  NoteCourier::Parcel parcel_;
  std::unique_ptr<RankDialer> dialer_;
  Socket socket_;
  CallbackTimer next_look_{[this] { look(); }};
  bool is_over_ = false;
  error_code failure_;
};

// It gives up at the first silent host. The job has failed then, and each further one would take as
// long again.
void deliver(std::vector<NoteCourier::Parcel> parcels, Clock::duration patience) {
  constexpr std::size_t most_at_once = 32;
  Poller poller;
  std::list<Delivery> under_way;
  for (auto next = parcels.begin(); next != parcels.end() || !under_way.empty();) {
    for (; next != parcels.end() && under_way.size() < most_at_once; ++next)
      under_way.emplace_back(poller, patience, std::move(*next));
    poller.run_until([&] { return std::ranges::any_of(under_way, &Delivery::is_over); });
    for (const Delivery& delivery : under_way) {
      if (delivery.failure()) throw system_error{delivery.failure()};
    }
    under_way.remove_if([](const Delivery& delivery) { return delivery.is_over(); });
  }
}

}  // namespace

NoteCourier::NoteCourier(messaging::Engine& engine, std::vector<Parcel> parcels, Socket acceptor,
                         bool is_patient)
    : engine_{engine},
      is_patient_{is_patient},
      deliveries_{[parcels = std::move(parcels), acceptor = std::move(acceptor),
                   patience = engine.settings().connect_timeout]() mutable {
        const Socket closed_at_return = std::move(acceptor);
        deliver(std::move(parcels), patience);
      }},
      finished_{engine.poller(), [this] { on_finished(); }} {
  finished_.start(deliveries_.descriptor(), EPOLLIN);
}

void NoteCourier::on_finished() {
  finished_.stop();
  if (const error_code error = attempt([&] { deliveries_.result(); }))
    log(LogLevel::warn, "cannot tell all ranks that this one has left: ", error.message());
  engine_.resources().retire(*this);
}

// For a worker that ends with its executor's context, and so has not lingered.
void NoteCourier::destroy() {
  using std::chrono::milliseconds;
  constexpr milliseconds least_time{500};
  const auto left = std::chrono::ceil<milliseconds>(started_ + least_time - Clock::now());
  pollfd event{.fd = deliveries_.descriptor(), .events = POLLIN, .revents = 0};
  if (left > milliseconds{}) ::poll(&event, 1, static_cast<int>(left.count()));
  finished_.stop();
}

}  // namespace halyard::job
