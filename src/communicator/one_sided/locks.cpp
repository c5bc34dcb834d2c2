#include "communicator/one_sided/locks.hpp"

#include <utility>

#include "communicator/one_sided/window.hpp"
#include "core/asio_errors.hpp"
#include "messaging/adapters.hpp"

namespace halyard::communicator::one_sided {

/// Waits for the lock word of the part of `rank`, and takes it for `holder`.
class Locks::WordWait : public PointToPoint, private job::WaitSet::Waiter {
 public:
  WordWait(const WordWait&) = delete;
  WordWait& operator=(const WordWait&) = delete;

  void start() {
    if (look()) return;
    CommunicatorState& communicator = window_.communicator();
    communicator.add(*this);
    communicator.watch(any_source);
    communicator.resources()->waits.add(*this);
    communicator.check(*this);
  }

 protected:
  WordWait(Window& window, int rank, LockMode mode, int holder)
      : window_{window}, rank_{rank}, mode_{mode}, holder_{holder} {}
  ~WordWait() { stop(); }

  /// It may destroy this object.
  virtual void on_end(const error_code& error) = 0;

  void stop() {
    leave_list<PointToPoint>(*this);
    window_.communicator().resources()->waits.remove(*this);
  }

  [[nodiscard]] LockWord& word() const { return window_.part(rank_).control->lock; }

  // The word does not say who shares it, so then any rank that has died may be a holder.
  [[nodiscard]] int needed_rank() const override {
    if (window_.communicator().is_obstructed(rank_)) return rank_;
    const int only = word().holder();
    if (only == kNobody) return word().is_open_to(mode_) ? kNoRank : kAllRanks;
    const job::Group& group = window_.group();
    const bool lives =
        only < group.size() && !window_.communicator().job().is_dead(group[only].job_rank);
    return lives ? kNoRank : kAllRanks;
  }

  Window& window_;
  int rank_;
  LockMode mode_;
  int holder_;

 private:
  bool look() final {
    error_code error;
    if (window_.part(rank_).control->is_closed) {
      error = window_.failure_of(rank_, Error::peer_closed);
    } else if (!word().try_take(mode_, holder_)) {
      if (!word().is_lost_to(mode_)) return false;
      error = window_.communicator().obstacle(kAllRanks);
      const Refusal cause = word().has_holder_died() ? Refusal::holder_died : Refusal::holder_left;
      if (!error) error = window_.failure_of(rank_, cause);
    }
    stop();
    on_end(error);
    return true;
  }

  [[nodiscard]] job::NodeControlBlock::Subject subject() const final {
    return window_.subject_of(rank_);
  }
};

class Locks::OwnWait final : public WordWait {
 public:
  OwnWait(Window& window, const detail::PartLockDescriptor& lock, Request& request)
      : WordWait{window, lock.rank, lock.mode, window.group().rank()},
        pending_{*new DelegatedPending{window.engine(), request, lock.options.timeout,
                                       [this](const error_code& reason) { fail(reason); },
                                       &window.communicator().resources()->inquiry}} {
    window.part(rank_).is_awaited = true;
  }

  void fail(const error_code& error) override {
    on_end(error == timed_out() ? word().explain_timeout(error, rank_) : error);
  }

 private:
  void on_end(const error_code& error) override {
    WindowPart& part = window_.part(rank_);
    part.is_awaited = false;
    if (!error) part.held = mode_;
    pending_.complete(error);
    window_.locks().own_waits_.extract(rank_);
  }

  collective::Reporter::Entry entry() override {
    return {{.kind = diagnosis::Operation::Kind::lock,
             .peer = word().holder(),
             .tag = window_.group()[rank_].job_rank},
            &pending_};
  }

  Pending& pending_;
};

/// Awaits and holds the lock on this rank's part for a rank that cannot reach the word.
class Locks::ProxyLock final : public WordWait, private DeferredTask {
 public:
  ProxyLock(Window& window, int origin, const Head& request)
      : WordWait{window, window.group().rank(), LockMode{request.detail}, origin},
        serial_{request.serial} {}

  enum class Ending : bool { unlocked, abandoned };

  /// For the origin's message that ends its lock or its wait. Destroys this object.
  void withdraw(Ending ending) {
    if (!is_held_) answer(Refusal::withdrawn);
    end(ending);
  }

 private:
  /// Destroys this object.
  void end(Ending ending) {
    Locks& locks = window_.locks();
    if (is_held_) {
      if (ending == Ending::unlocked) {
        word().give_back(mode_);
      } else {
        const bool has_died =
            window_.communicator().job().is_dead(window_.group()[holder_].job_rank);
        has_died ? word().abandon_for_dead() : word().abandon();
      }
      locks.announce_change(rank_);
    }
    locks.proxies_.extract(holder_);
  }

  void answer(Refusal refusal) {
    Head head = window_.head_for(holder_, Head::Kind::lock_answer);
    head.detail = static_cast<std::uint8_t>(refusal);
    head.serial = serial_;
    window_.send(holder_, head.encode());
  }

  [[nodiscard]] int needed_rank() const override {
    const bool has_gone = window_.communicator().is_obstructed(holder_);
    return is_held_ || has_gone ? holder_ : WordWait::needed_rank();
  }

  void fail(const error_code& obstacle) override {
    if (!is_held_) return on_end(obstacle);
    // After the step, so that an unlock which has arrived still counts.
    window_.engine().loop().defer(*this);
  }

  void run_deferred() override { end(Ending::abandoned); }

  void on_end(const error_code& error) override {
    Refusal refusal = error == Error::peer_lost ? Refusal::holder_died : Refusal::holder_left;
    if (!error) refusal = Refusal::none;
    // The origin hears of a revocation, or of this window's end, in another way.
    if (error != Error::revoked && error != aborted()) answer(refusal);
    if (error) return end(Ending::unlocked);
    is_held_ = true;
    window_.communicator().add(*this);
    window_.communicator().check(*this);
  }

  std::uint16_t serial_;
  bool is_held_ = false;
};

Locks::Locks(Window& window) : window_{window} {}

Locks::~Locks() = default;

void Locks::start(const detail::PartLockDescriptor& lock, Request& request) {
  const WindowPart& part = window_.checked_part(lock.rank);
  if (part.held || part.is_awaited) {
    throw system_error{Error::bad_argument, concat("this rank holds or awaits the lock on rank ",
                                                   lock.rank, " already")};
  }
  if (const error_code obstacle = window_.obstacle(lock.rank))
    return window_.engine().complete(request, obstacle);
  if (part.control == nullptr) return window_.queue_for(lock.rank).start_lock(lock, request);
  if (try_take(lock.rank, lock.mode)) [[likely]] {
    return window_.engine().complete(request);
  }
  (own_waits_[lock.rank] = std::make_unique<OwnWait>(window_, lock, request))->start();
}

bool Locks::try_take(int rank, LockMode mode) {
  WindowPart& part = window_.part(rank);
  if (!part.control->lock.try_take(mode, window_.group().rank())) return false;
  part.held = mode;
  return true;
}

void Locks::unlock(int rank) {
  WindowPart& part = window_.checked_part(rank);
  if (!part.held)
    throw system_error{Error::bad_argument, concat("this rank holds no lock on rank ", rank)};
  const LockMode mode = *part.held;
  part.held.reset();
  if (window_.is_closed()) return;
  if (part.control == nullptr)
    return window_.send(rank, window_.head_for(rank, Head::Kind::unlock).encode());
  part.control->lock.give_back(mode);
  announce_change(rank);
}

void Locks::announce_change(int rank) { window_.control_block().notify(window_.subject_of(rank)); }

void Locks::on_message(int origin, const Head& head) {
  using enum ProxyLock::Ending;
  if (const auto found = proxies_.find(origin); found != proxies_.end())
    found->second->withdraw(head.kind == Head::Kind::abandon ? abandoned : unlocked);
  if (head.kind != Head::Kind::lock) return;
  (proxies_[origin] = std::make_unique<ProxyLock>(window_, origin, head))->start();
}

void Locks::close() {
  while (!own_waits_.empty()) own_waits_.begin()->second->fail(aborted());
  for (const auto& [origin, proxy] : std::exchange(proxies_, {}))
    window_.send(origin, window_.head_for(origin, Head::Kind::closed).encode());
  for (int rank = 0; rank < window_.group().size(); ++rank) {
    const WindowPart& part = window_.part(rank);
    if (!part.held) continue;
    if (part.control == nullptr) {
      window_.send(rank, window_.head_for(rank, Head::Kind::abandon).encode());
    } else {
      part.control->lock.abandon();
      announce_change(rank);
    }
  }
  announce_change(window_.group().rank());
}

}  // namespace halyard::communicator::one_sided

namespace halyard::detail {

void submit(PartLockDescriptor& descriptor, Request& request) {
  communicator::one_sided::window_of(*descriptor.target).locks().start(descriptor, request);
}

std::string describe(const PartLockDescriptor& descriptor) {
  return concat("lock of the part of rank ", descriptor.rank);
}

HALYARD_INSTANTIATE(PartLockDescriptor);

}  // namespace halyard::detail
