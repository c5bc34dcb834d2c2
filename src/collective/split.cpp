// New communicators from old ones.

#include <algorithm>
#include <utility>

#include "collective/operations.hpp"
#include "collective/sharing.hpp"
#include "core/log.hpp"

namespace halyard::collective {
namespace {

/// A wish is a color and a key.
class Split final : public Sharing {
 public:
  Split(Group& parent, const detail::SplitRequest& request, detail::Completion& completion,
        int own_color, std::unique_ptr<Mailboxes> mailboxes)
      : Sharing{parent,
                completion,
                request.options.timeout,
                request.what,
                {own_color, request.key, mailboxes->ids()}},
        color_{own_color},
        mailboxes_{std::move(mailboxes)} {}

 private:
  std::optional<Segment> on_wishes(const std::vector<Wish>& wishes) override {
    const auto wish = [&](int rank) { return wishes[static_cast<std::size_t>(rank)]; };
    Segment segment;
    if (color_ != no_color) {
      std::vector<int> ranks;
      for (int rank = 0; rank < call().size; ++rank) {
        if (wish(rank).first == color_) ranks.push_back(rank);
      }
      std::ranges::stable_sort(ranks, {}, [&](int rank) { return wish(rank).second; });
      std::vector<Roster::Member> members;
      members.reserve(ranks.size());
      for (const int rank : ranks) {
        members.push_back({group().roster()[rank].job_rank, wish(rank).mailboxes});
      }
      const std::vector<int>& cluster =
          roster_.emplace(group().job(), std::move(members)).cluster();
      if (cluster.size() > 1) {
        segment = {ranks[static_cast<std::size_t>(cluster.front())],
                   Ring::segment_size(static_cast<int>(cluster.size()))};
      }
    }
    if (group().job().has_clusters()) return segment;
    on_shared({}, {});
    return std::nullopt;
  }

  void on_shared(SharedSegment segment, const error_code& trouble) override {
    if (!roster_) return complete({});
    Roster roster = std::move(*roster_);
    if (trouble) {
      log(LogLevel::warn, "a new communicator does without shared memory: ", trouble.message());
      roster.dissolve_clusters();
    }
    result<Communicator>() = Group::create(group().shared_job(), std::move(roster),
                                           std::move(mailboxes_), std::move(segment));
    complete({});
  }

  int color_;
  std::unique_ptr<Mailboxes> mailboxes_;
  std::optional<Roster> roster_;
};

}  // namespace

void begin(detail::SplitRequest& request, detail::Completion& completion) {
  Group& parent = group_of(*request.target);
  const Job& job = parent.job();
  if (request.color < no_color) {
    throw system_error{Error::bad_argument, concat("the color ", request.color, " is negative")};
  }
  const bool by_node = request.what == detail::Collective::split_shared;
  parent.collectives().add(*new Split{parent, request, completion,
                                      by_node ? job.card(job.rank()).node : request.color,
                                      std::make_unique<Mailboxes>(job.engine().matcher())});
}

}  // namespace halyard::collective
