// The members' side of a `grow`.

#include <sys/epoll.h>

#include <array>
#include <climits>

#include "communicator/growth.hpp"
#include "core/asio_errors.hpp"
#include "core/background.hpp"

namespace halyard {

struct detail::InvitationState {
  static const InvitationState& of(const Invitation& invitation) { return *invitation.state_; }

  Socket listener;
  bootstrap::Venue venue = bootstrap::venue_at(listener, {});
  std::string ticket = venue.text();
};

Invitation::Invitation(std::string_view address)
    : state_{std::make_shared<const detail::InvitationState>(
          detail::InvitationState{listen_at(address)})} {}

const std::string& Invitation::ticket() const {
  if (state_ == nullptr) throw system_error{Error::empty_handle};
  return state_->ticket;
}

namespace communicator {
namespace {

/// The members work on a duplicate, so that a grow that fails leaves their communicator as it was.
/// Rank 0 admits the newcomers, and broadcasts where all meet. Then the members agree on whether
/// all have joined. One that cannot join revokes the duplicate, which hurries the others to that
/// agreement, and names its cause there.
class Grow final : public Growth {
 public:
  Grow(const detail::GrowDescriptor& descriptor, Request& request)
      : Growth{descriptor.target->engine, request,
               join_timeout(descriptor.target->engine, descriptor.options.timeout)},
        target_{descriptor.target},
        count_{descriptor.count},
        invitation_{descriptor.options.invitation} {
    const CommunicatorState& old = communicator_of(*target_);
    rank_ = old.group().rank();
    size_ = old.group().size() + count_;
    is_on_one_host_ = old.group().local_size() == old.group().size();
    is_launched_ = old.job().launcher().is_launched();
  }

 private:
  /// Hears of a death, a revocation or the end of a communicator.
  struct Alarm final : PointToPoint {
    explicit Alarm(Grow& its_owner) : owner{its_owner} {}

    void set(CommunicatorState& communicator) {
      communicator.add(*this);
      communicator.check(*this);
    }
    [[nodiscard]] int needed_rank() const override { return kAllRanks; }
    void fail(const error_code& obstacle) override {
      error = obstacle;
      owner.wake();
    }

    Grow& owner;
    error_code error;
  };

  /// In the agreement, a member clears the bit of its cause. The last stands for any other.
  static std::array<error_code, 5> causes() {
    return {Error::collective_mismatch, timed_out(), Error::launcher_failure, Error::peer_lost,
            Error::collective_cancelled};
  }

  [[nodiscard]] detail::Object* duplicate() const {
    return detail::HandleAccess::state_of(duplicated_.result);
  }

  void advance() override {
    if (!duplicated_.has_begun()) {
      old_alarm_.set(communicator_of(*target_));
      submit(detail::SplitDescriptor{.target = target_,
                                     .what = detail::Collective::dup,
                                     .options = {.timeout = deadline() - Clock::now()}},
             duplicated_);
    }
    if (old_alarm_.error) return finish(old_alarm_.error);
    if (!duplicated_.test()) return;
    if (duplicated_.error) return finish(duplicated_.error);
    if (!roll_call_.has_begun())
      submit(detail::AgreeDescriptor{duplicate(), 0, {}, false}, roll_call_);
    if (!roll_call_.test()) return;
    if (const error_code failure = absence_in(roll_call_)) return finish(failure);
    if (agreed_.test()) return on_agreed();
    if (agreed_.has_begun() && own_failure_) return;
    bool is_ready = false;
    own_failure_ = attempt([&] { is_ready = prepare(); });
    // Also after this rank has contributed, because others may wait for a newcomer that has gone.
    if (own_failure_) communicator_of(*duplicate()).revoke();
    if ((is_ready || own_failure_) && !agreed_.has_begun())
      submit(detail::AgreeDescriptor{duplicate(), ~bit_of(own_failure_), {}, false}, agreed_);
  }

  static std::uint64_t bit_of(const error_code& error) {
    if (!error) return 0;
    const auto known = causes();
    return std::uint64_t{1} << (std::find(known.begin(), known.end() - 1, error) - known.begin());
  }

  // True once this rank has joined, and for rank 0 all newcomers too.
  bool prepare() {
    if (!std::exchange(has_begun_, true)) {
      duplicate_alarm_.set(communicator_of(*duplicate()));
      engine().poller().start_timer(limit_, deadline() - Clock::now());
      rank_ == 0 ? open_admission() : broadcast();
    }
    if (admission_ && admission_->failure()) throw system_error{admission_->failure()};
    for (const error_code& error : {duplicate_alarm_.error, broadcast_.error}) {
      if (error) throw system_error{error};
    }
    if (!joined().has_begun()) {
      if (admission_ && admission_->missing() == 0) hold_meeting();
      if (rank_ != 0 && broadcast_.test()) attend_meeting();
    }
    if (has_joined() && (!admission_ || admission_->have_all_joined())) return true;
    if (has_shortage_ && shortage_) shortage_->result();  // Throws.
    if (limit_.timer_runs()) return false;
    const bool lacks_newcomers = admission_ && admission_->missing() > 0;
    throw system_error{timed_out(), lacks_newcomers ? concat("waiting for ", admission_->missing(),
                                                             " of ", count_, " newcomers")
                                                    : "waiting for the newcomers"};
  }

  void open_admission() {
    if (invitation_) {
      const auto& invitation = detail::InvitationState::of(*invitation_);
      return admit_at(invitation.listener.duplicate(), invitation.venue);
    }
    if (!is_launched_) bootstrap::give_up("rank 0 has no invitation, and the job has no launcher");
    const bootstrap::Venue ticket = bootstrap::venue_for_replacements(variables_);
    admit_at(Socket::listening_at(SocketAddress::local(ticket.hosts)), ticket);
    shortage_.emplace([variables = variables_, ticket, count = count_, stop = stop_.get_token()] {
      bootstrap::call_replacements(variables, ticket, count, stop);
    });
    shortage_watch_.start(shortage_->descriptor(), EPOLLIN);
  }

  void admit_at(Socket listener, const bootstrap::Venue& ticket) {
    is_on_one_host_ = is_on_one_host_ && listener.local_address().is_loopback();
    admission_.emplace(engine().poller(), std::move(listener), ticket, count_, [this] { wake(); });
  }

  void stop_watching_replacements() {
    stop_.request_stop();
    shortage_watch_.stop();
    shortage_.reset();
  }

  void hold_meeting() {
    stop_watching_replacements();
    Socket listener;
    // A host with no network has no loopback either, and its ranks meet at a local socket.
    if (!is_on_one_host_ || attempt([&] { listener = listen_at("127.0.0.1:0"); }))
      listener = listen_at("*:0");
    const bootstrap::Assignment own{0, size_,
                                    bootstrap::venue_at(listener, network_of(engine()).interfaces)};
    if (admission_) admission_->assign(size_, own.venue);
    own.encode().copy(assignment_.data(), assignment_.size());
    broadcast();
    join(own, std::move(listener), process_number());
  }

  void attend_meeting() {
    auto own = bootstrap::Assignment::decode({assignment_.data(), assignment_.size()});
    if (own.size != size_) {
      throw system_error{
          Error::collective_mismatch,
          concat("rank 0 grows to ", own.size, " ranks, and rank ", rank_, " to ", size_)};
    }
    own.rank = rank_;
    join(own, {}, process_number());
  }

  [[nodiscard]] std::optional<int> process_number() const {
    return is_launched_ ? std::optional{bootstrap::process_number()} : std::nullopt;
  }

  void broadcast() {
    submit(detail::CollectiveDescriptor{.target = duplicate(),
                                        .what = detail::Collective::broadcast,
                                        .input = assignment_,
                                        .output = assignment_},
           broadcast_);
  }

  static error_code absence_in(const Step<Agreed>& agreement) {
    const std::vector<int>& absent = agreement.result.failed_ranks;
    if (agreement.error || absent.empty()) return agreement.error;
    return explained(Error::peer_lost, concat("rank ", absent.front(), " has left the grow"));
  }

  // The cause that most likely came first. Any error of the meeting may follow from another's.
  [[nodiscard]] error_code agreed_failure() const {
    if (const error_code failure = absence_in(agreed_)) return failure;
    for (const error_code& cause : causes()) {
      if ((agreed_.result.value & bit_of(cause)) != 0) continue;
      if (own_failure_ != Error::revoked && bit_of(own_failure_) == bit_of(cause))
        return own_failure_;
      return explained(cause, "another rank could not grow: " + cause.message());
    }
    return {};
  }

  void on_agreed() {
    if (const error_code failure = agreed_failure()) return finish(failure);
    if (admission_) admission_->tell_all({bootstrap::Word::Kind::start});
    confirm();
  }

  void let_go(const error_code& error) override {
    leave_list<PointToPoint>(old_alarm_);
    leave_list<PointToPoint>(duplicate_alarm_);
    limit_.stop_timer();
    stop_watching_replacements();
    if (admission_ && error)
      admission_->tell_all({bootstrap::Word::Kind::failure, error.message()});
    admission_.reset();
    invitation_.reset();
    drop_duplicate(error.failed());
  }

  // Another member may have its duplicate already, and only this rank's can tell it to give up.
  [[nodiscard]] bool must_complete(const Request& step) const override {
    return &step == &duplicated_;
  }
  void on_late_step() override { drop_duplicate(true); }

  void drop_duplicate(bool has_failed) {
    if (!duplicated_.result || std::exchange(has_dropped_duplicate_, true)) return;
    if (has_failed && !engine().is_shut_down()) communicator_of(*duplicate()).revoke();
    end_now(duplicated_.result);
  }

  /// Valid only until `submit` returns.
  detail::Object* target_;
  int count_;
  std::optional<Invitation> invitation_;
  bootstrap::Environment variables_;
  int rank_ = 0;
  int size_ = 0;
  bool is_on_one_host_ = false;
  bool is_launched_ = false;

  bool has_begun_ = false;
  bool has_dropped_duplicate_ = false;
  error_code own_failure_;
  Step<Communicator> duplicated_;
  /// Finds a member whose `dup` has failed after its last contribution, which nobody else notices.
  Step<Agreed> roll_call_;
  Step<void> broadcast_;
  Step<Agreed> agreed_;
  std::array<char, bootstrap::Venue::kLongestText + 16> assignment_{};
  Alarm old_alarm_{*this};
  Alarm duplicate_alarm_{*this};
  CallbackTimer limit_{[this] { wake(); }};

  // Only rank 0's.
  std::optional<bootstrap::Admission> admission_;
  std::stop_source stop_;
  std::optional<Background<void>> shortage_;
  bool has_shortage_ = false;
  Watch shortage_watch_{engine().poller(), [this] {
                          shortage_watch_.stop();
                          has_shortage_ = true;
                          wake();
                        }};
};

}  // namespace
}  // namespace communicator

namespace detail {

void submit(GrowDescriptor& descriptor, Request& request) {
  messaging::Engine& engine = descriptor.target->engine;
  if (engine.is_shut_down()) return engine.complete(request, Error::worker_closed);
  const int size = communicator::communicator_of(*descriptor.target).group().size();
  if (descriptor.count < 1 || descriptor.count > INT_MAX - size)
    throw system_error{Error::bad_argument, concat("cannot grow by ", descriptor.count, " ranks")};
  if (descriptor.options.invitation)
    std::ignore = descriptor.options.invitation->ticket();  // Throws if it has been moved from.
  communicator::Growth::start(std::make_shared<communicator::Grow>(descriptor, request));
}

std::string describe(const GrowDescriptor& /*descriptor*/) { return "grow"; }

HALYARD_INSTANTIATE(GrowDescriptor);

}  // namespace detail
}  // namespace halyard
