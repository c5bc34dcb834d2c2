// New communicators from old ones.

#include <algorithm>
#include <boost/crc.hpp>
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
        std::int64_t own_color, std::unique_ptr<Mailboxes> mailboxes)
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

  std::int64_t color_;
  std::unique_ptr<Mailboxes> mailboxes_;
  std::optional<Roster> roster_;
};

std::int64_t color_of(const detail::SplitRequest& request, const Job& job) {
  if (request.what == detail::Collective::split_shared) return job.card(job.rank()).node;
  if (!request.device) {
    return request.what == detail::Collective::split_by_device ? no_color : request.color;
  }
  // The same in every build, which std::hash is not.
  const std::string uuid = request.device->uuid();
  boost::crc_optimal<63, 0x42f0'e1eb'a9ea'3693> digest;
  digest.process_bytes(uuid.data(), uuid.size());
  return static_cast<std::int64_t>(digest.checksum());
}

}  // namespace

void begin(detail::SplitRequest& request, detail::Completion& completion) {
  Group& parent = group_of(*request.target);
  const Job& job = parent.job();
  if (request.color < no_color) {
    throw system_error{Error::bad_argument, concat("the color ", request.color, " is negative")};
  }
  const std::int64_t color = color_of(request, job);
  parent.collectives().add(*new Split{parent, request, completion, color,
                                      std::make_unique<Mailboxes>(job.engine().matcher())});
}

}  // namespace halyard::collective
