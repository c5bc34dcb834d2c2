#include "communicator/bridge.hpp"

#include <algorithm>
#include <climits>

#include "collective/failure_record.hpp"
#include "communicator/failure_watch.hpp"
#include "communicator/join.hpp"
#include "communicator/mpi_support.hpp"
#include "core/random.hpp"
#include "net/acceptor.hpp"
#include "net/locality.hpp"

namespace halyard::communicator {
namespace {

constexpr std::size_t kLongestFailure = 200;

/// What the leaders have settled.
struct Accord {
  [[nodiscard]] bool is_own_group_first() const { return own.members < other.members; }
  [[nodiscard]] const GroupOffer& first() const { return is_own_group_first() ? own : other; }
  [[nodiscard]] const GroupOffer& second() const { return is_own_group_first() ? other : own; }

  [[nodiscard]] std::vector<ProcessId> members() const {
    std::vector<ProcessId> all = first().members;
    all.insert(all.end(), second().members.begin(), second().members.end());
    return all;
  }

  [[nodiscard]] bool needs_new_job() const {
    const auto is_foreign = [&](const ProcessId& id) { return id.job != own.members.front().job; };
    return own.job != other.job && std::ranges::any_of(members(), is_foreign);
  }

  GroupOffer own;
  GroupOffer other;
  /// Where a new job meets.
  std::string ticket;
};

class BridgeBuilder {
 public:
  explicit BridgeBuilder(const Side& side) : side_{side} {}

  Bridge build(const SharedPlace& home) {
    // A new job waits only `join_timeout` for its ranks, so they must all be here before it is
    // agreed on. If this fails, the leader still tells the other group.
    std::ignore = attempt([&] { local_.barrier(); });
    share_accord();
    Bridge made{.both = {},
                .place = accord_.own.job == accord_.other.job ? side_.place : home,
                .is_own_group_first = accord_.is_own_group_first(),
                .nonce = accord_.first().nonce};
    accord_.needs_new_job() ? form_new_job(made) : form_in_old_job(made);
    return made;
  }

 private:
  [[nodiscard]] GroupOffer own_offer() const {
    GroupOffer offer{.nonce = random_token(),
                     .job = state_.job().id(),
                     .locality = local_.local_size() == local_.size() ? locality() : "",
                     .leader = side_.leader};
    for (const int rank : job_ranks_of(local_))
      offer.members.push_back(side_.place->processes[static_cast<std::size_t>(rank)]);
    return offer;
  }

  void negotiate() {
    const Swap swap = side_.reach_other_leader();
    accord_.own = own_offer();
    const error_code failure = local_.failure().error;
    if (failure) accord_.own.failure = failure.message();
    accord_.other = GroupOffer::decode(swap(accord_.own.encode()));
    if (failure) throw system_error{failure};
    if (!accord_.other.failure.empty()) {
      throw system_error{
          explained(Error::peer_lost,
                    "in the other group, " + accord_.other.failure.substr(0, kLongestFailure))};
    }
    std::vector<ProcessId> all = accord_.members();
    std::ranges::sort(all);
    if (std::ranges::adjacent_find(all) != all.end())
      throw system_error{Error::bad_argument, "a process is in both groups"};
    if (!accord_.needs_new_job()) return;
    // The other leader waits for the ticket, and must also hear that there is none.
    const error_code error = attempt([&] {
      if (accord_.is_own_group_first()) open_venue();
    });
    accord_.ticket += swap(accord_.ticket);
    if (error) throw system_error{error};
    if (!bootstrap::Venue::parse(accord_.ticket))
      throw system_error{Error::launcher_failure, "the other group could not open a port"};
  }

  void open_venue() {
    const std::string& ours = accord_.own.locality;
    const std::string& theirs = accord_.other.locality;
    const bool is_on_one_host = !ours.empty() && !theirs.empty() && share_loopback(ours, theirs);
    listener_ = std::make_shared<Socket>(listen_at(is_on_one_host ? "127.0.0.1:0" : "*:0"));
    accord_.ticket = bootstrap::venue_at(*listener_, network_of(engine_).interfaces).text();
  }

  // The leader's failure is broadcast too, or its group would wait for ever.
  void share_accord() {
    struct {
      collective::FailureRecord failure;
      std::uint64_t size = 0;
    } head;
    std::string record;
    std::exception_ptr thrown;
    const auto note = [&](const error_code& error) {
      thrown = std::current_exception();
      head.failure = collective::FailureRecord{{error, side_.leader}};
    };
    try {
      if (local_.rank() == side_.leader) {
        negotiate();
        record = bootstrap::record_of(accord_.own.encode(), accord_.other.encode(), accord_.ticket);
        head.size = record.size();
      }
    } catch (const system_error& error) {
      note(explained(error));
    } catch (const std::exception& error) {
      note(explained(Error::bad_argument, concat("the group's leader has failed: ", error.what())));
    }
    local_.broadcast(MutableView{&head, sizeof head}, side_.leader);
    if (thrown) std::rethrow_exception(thrown);
    if (const error_code error = head.failure.failure().error) throw system_error{error};
    if (head.size > 3 * GroupOffer::kLongestText) bootstrap::refuse_damage();
    record.resize(head.size);
    local_.broadcast(MutableView{record.data(), record.size()}, side_.leader);
    bootstrap::FieldReader in{record};
    accord_ = {GroupOffer::decode(in.text()), GroupOffer::decode(in.text()), in.text()};
  }

  void form_in_old_job(Bridge& made) const {
    const std::vector<ProcessId>& known = made.place->processes;
    std::vector<int> ranks;
    for (const ProcessId& member : accord_.members()) {
      // In a process's first job, its id has its rank.
      const bool is_at_home =
          member.rank < std::ssize(known) && known[static_cast<std::size_t>(member.rank)] == member;
      const auto found =
          is_at_home ? known.begin() + member.rank : std::ranges::find(known, member);
      if (found == known.end()) bootstrap::refuse_damage();
      ranks.push_back(static_cast<int>(found - known.begin()));
    }
    made.both = form_among(local_, made.place->all, ranks, static_cast<int>(made.nonce % INT_MAX));
  }

  // A job meets at its rank 0, and the first group's leader has the listener. So that leader joins
  // as rank 0, and a split then restores the order.
  void form_new_job(Bridge& made) {
    std::vector<ProcessId> processes = accord_.members();
    const int host = accord_.first().leader;
    std::swap(processes.front(), processes[static_cast<std::size_t>(host)]);
    const int size = static_cast<int>(processes.size());
    const int place = local_.rank() + (made.is_own_group_first ? 0 : size - local_.size());
    const int rank = place == 0 || place == host ? host - place : place;

    const auto venue = bootstrap::Venue::parse(accord_.ticket);
    if (!venue) bootstrap::refuse_damage();
    bootstrap::Meeting meeting = bootstrap::Meeting::at(*venue, rank, size, {});
    meeting.listener = std::move(listener_);
    RequestOf<Communicator> joined;
    {
      InterruptibleCalls calls{engine_};
      const FailureWatch watch{state_, job_ranks_of(local_), calls.interrupter()};
      calls.run(joined, [&](Request& request) {
        start_join(engine_, request, join_timeout(engine_, {}), std::move(meeting), std::nullopt);
      });
    }
    made.both = joined.result.split(0, place);
    made.place = std::make_shared<MeetingPlace>(
        MeetingPlace{std::move(joined.result), std::move(processes)});
  }

  const Side& side_;
  Communicator local_ = side_.local;
  CommunicatorState& state_ = communicator_behind(local_);
  messaging::Engine& engine_ = state_.job().engine();
  Accord accord_;
  std::shared_ptr<Socket> listener_;
};

}  // namespace

SharedPlace first_meeting_place(Communicator all) {
  const std::uint64_t job = communicator_behind(all).job().id();
  std::vector<ProcessId> processes(static_cast<std::size_t>(all.size()));
  for (int rank = 0; ProcessId& process : processes) process = {job, rank++};
  return std::make_shared<MeetingPlace>(MeetingPlace{std::move(all), std::move(processes)});
}

Bridge bridge(const Side& side, const SharedPlace& home) { return BridgeBuilder{side}.build(home); }

}  // namespace halyard::communicator
