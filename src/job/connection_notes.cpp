// The part of the connection table that tells and hears of leaves and deaths.
#include <algorithm>
#include <utility>

#include "core/explained.hpp"
#include "core/text.hpp"
#include "job/connection_peer.hpp"
#include "job/note_courier.hpp"

namespace halyard::job {

using messaging::Lifeline;

// The number of datagrams is bounded because all ranks leave at about the same time, and the total
// would grow with the square of the job's size.
constexpr int kMostGoodbyeDatagrams = 1024;

bool ConnectionTable::read_side_notes() {
  std::vector<SidePorts::Note> notes;
  const bool has_read_all = side_ports_.read_notes(notes);
  for (const SidePorts::Note& note : notes)
    note.number == SidePorts::kInquest ? answer_inquest(note) : on_note(note.from, note.number);
  return has_read_all;
}

void ConnectionTable::on_note(int from, std::uint32_t note) {
  if (note == Lifeline::kLastGoodbye) nodes_left_.insert(peer_info(from).node);
  if (Lifeline::is_goodbye(note)) {
    said_goodbye_.insert(from);
    keep_alives_.remove(from);  // The loss of a rank that is leaving would not count as a death.
    end_dials_to_leavers();
  }
  if (note == Lifeline::kDeviceFault) peer(from).has_device_fault = true;
  if (note < peer_infos_.size()) report_death(from, {static_cast<int>(note), {}});
}

void ConnectionTable::report_death(int witness, Membership::Death death) {
  reports_.emplace_back(witness, std::move(death));
  engine_.loop().defer(*this);
}

// A rank that leaves keeps its acceptor open for a while, but answers no call.
void ConnectionTable::end_dials_to_leavers() {
  for (const auto& [rank, other] : peers_) {
    const bool is_dialling = other->state == Peer::State::connecting && !connector_.has_heard(rank);
    if ((is_dialling || other->state == Peer::State::in_doubt) && has_said_goodbye(rank))
      end(*other, Ending::left, {});
  }
}

// The ranks of this node need no inquest: the node control block says whom the others have given
// up.
void ConnectionTable::end_after_inquest(Peer& other, Ending ending, const std::string& cause) {
  if (other.state >= Peer::State::in_doubt) return;
  const int rank = other.rank;
  if (is_neighbour(rank) || !connects_ || (ending != Ending::died && ending != Ending::unknown))
    return end(other, ending, cause);
  other.state = Peer::State::in_doubt;
  open_[static_cast<std::size_t>(rank)] = nullptr;
  keep_alives_.remove(rank);
  other.inquest = std::make_unique<Inquest>(
      engine_.poller(), engine_.settings(), address_book_.contact_for_notes(rank),
      Inquest::Words{side_ports_.encode(rank_, rank, SidePorts::kInquest),
                     side_ports_.encode(rank, rank_, static_cast<std::uint32_t>(rank_))},
      [this, &other, ending, cause](Inquest::Finding finding) {
        read_side_notes();
        if (finding == Inquest::Finding::expelled) return report_death(other.rank, {rank_, {}});
        end(other, has_said_goodbye(other.rank) ? Ending::left : ending, cause);
        if (finding == Inquest::Finding::silent) report_silent_node(peer_info(other.rank).node);
      });
}

// Each of its ranks would otherwise take a timeout of its own to be found.
void ConnectionTable::report_silent_node(int id) {
  for (int rank = id; rank < std::ssize(peer_infos_); ++rank) {
    if (peer_info(rank).node == id && !has_said_goodbye(rank))
      report_death(rank_, {rank, "its host is silent, and connecting has timed out"});
  }
}

// Two ranks never connect again. So if their connection has broken while both live, one must go.
void ConnectionTable::answer_inquest(const SidePorts::Note& question) {
  const int rank = question.from;
  if (!connects_ || !question.socket.is_open()) return;
  if (!owner_.is_dead(rank)) {
    const Peer::State state = peer(rank).state;
    if (state != Peer::State::open && (state != Peer::State::in_doubt || rank < rank_)) return;
    report_death(rank_, {rank, "its connection has broken"});
  }
  const std::string expulsion = side_ports_.encode(rank_, rank, static_cast<std::uint32_t>(rank));
  std::ignore = question.socket.write(ConstView{expulsion}.as_span());
}

std::vector<int> ConnectionTable::lost_in_doubt() const {
  std::vector<int> ranks;
  for (const auto& [rank, other] : peers_) {
    if (other->state == Peer::State::in_doubt && other->connection != nullptr)
      ranks.push_back(rank);
  }
  return ranks;
}

// A rank of this node learns from the node control block, so congestion does not matter.
bool ConnectionTable::is_congested(int rank) const {
  return !is_neighbour(rank) && connection_to(rank)->departure().is_lifeline_congested();
}

// A rank that lives may have ended the connection since the last poll, after a device's fault.
bool ConnectionTable::has_live_lifeline(int rank) {
  Connection* const connection = connection_to(rank);
  if (connection == nullptr) return false;
  connection->departure().read_lifeline();
  return !connection->lifeline().error() && !peer(rank).has_device_fault;
}

void ConnectionTable::send_datagram(int rank, std::uint32_t note) const {
  side_ports_.send_datagram(rank, address_book_.contact_for_notes(rank), note);
}

void ConnectionTable::tell(int rank, std::uint32_t note) {
  if (is_congested(rank)) send_datagram(rank, note);
  connection_to(rank)->lifeline().send_note(note);
}

// The ranks of this node read the node control block.
void ConnectionTable::spread_death(int dead) {
  deaths_.push_back(dead);
  for (const auto& [rank, other] : peers_) {
    if (other->state == Peer::State::open && !is_neighbour(rank))
      tell(rank, static_cast<std::uint32_t>(dead));
  }
  accept_queues();
  if (dead != rank_) return give_up(peer(dead), dead);
  connector_.tell_all(static_cast<std::uint32_t>(dead));
  stop_connecting();
  for (const auto& [rank, other] : peers_) give_up(*other, dead);
}

void ConnectionTable::give_up(Peer& other, int dead) {
  Connection* const connection = connection_to(other.rank);
  if (connection != nullptr) connection->catch_up(Connection::kPollsToDrain);
  end(other, Ending::given_up, {});
  const std::string cause = concat("rank ", dead, " of the job died or cannot be reached");
  if (connection != nullptr) connection->fail(explained(Error::peer_lost, cause), cause);
}

// A datagram only lets a rank name the right cause at once. What decides between a leave and a
// crash goes by TCP.
void ConnectionTable::say_goodbye(bool is_last, bool is_patient) {
  const std::uint32_t note = is_last ? Lifeline::kLastGoodbye : Lifeline::kGoodbye;
  const auto ranks = static_cast<int>(peer_infos_.size());
  read_side_notes();
  std::vector<int> addressees;
  for (int step = 1; step < ranks; ++step) {
    const int other = (rank_ + step) % ranks;
    if (is_neighbour(other) || has_said_goodbye(other) || owner_.is_dead(other)) continue;
    const bool is_open = has_live_lifeline(other);
    if (!is_open && step <= kMostGoodbyeDatagrams) send_datagram(other, note);
    if (is_open ? is_congested(other) : is_last) addressees.push_back(other);
  }
  for (const auto& [rank, other] : peers_) {
    if (other->state == Peer::State::open) tell(rank, note);
  }
  connector_.tell_all(note);
  keep_alives_.clear();
  if (addressees.empty()) return;
  if (const error_code error = attempt([&] { send_by_courier(addressees, note, is_patient); }))
    NoteCourier::log_failure(error);
}

void ConnectionTable::send_by_courier(std::vector<int>& ranks, std::uint32_t note,
                                      bool is_patient) {
  // The ranks that are in touch wait for it. Then the nodes take turns, since one may be silent.
  std::ranges::stable_sort(
      ranks, {}, [this](int rank) { return is_in_touch(rank) ? -1 : peer_info(rank).local_rank; });
  // A last goodbye speaks for the whole node, so its deaths go with it.
  std::vector<std::uint32_t> notes;
  for (const int dead : deaths_) {
    if (is_neighbour(dead)) notes.push_back(static_cast<std::uint32_t>(dead));
  }
  notes.push_back(note);
  std::vector<NoteParcel> parcels;
  std::vector<Socket> held;
  held.push_back(connector_.stop_accepting());
  for (const int rank : ranks) {
    for (const std::uint32_t each : notes) {
      parcels.push_back({address_book_.contact_for_notes(rank),
                         side_ports_.encode(rank_, rank, each), peer_info(rank).node});
    }
    Connection* const connection = connection_to(rank);
    if (const Socket* socket =
            connection == nullptr ? nullptr : connection->lifeline().tcp_socket())
      std::ignore = attempt([&] { held.push_back(socket->duplicate()); });
  }
  // This frees the descriptors that the courier needs, in case the process has no others.
  side_notes_.clear();
  side_ports_ = {};
  engine_.resources().adopt(
      std::make_shared<NoteCourier>(engine_, std::move(parcels), std::move(held), is_patient));
}

}  // namespace halyard::job
