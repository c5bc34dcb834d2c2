#include <algorithm>
#include <boost/crc.hpp>
#include <utility>

#include "communicator/segment_collective.hpp"
#include "core/log.hpp"
#include "messaging/adapters.hpp"

namespace halyard::communicator {
namespace {

/// Each rank's `AllocationRequest` holds its color and its key.
class Split final : public SegmentCollective {
 public:
  Split(CommunicatorState& parent, const detail::SplitDescriptor& descriptor, Request& request,
        std::int64_t own_color, std::unique_ptr<Mailboxes> mailboxes,
        collective::SpareRings& spares)
      : SegmentCollective{parent,
                          request,
                          descriptor.options.timeout,
                          descriptor.what,
                          {own_color, descriptor.key, mailboxes->ids(), spares.labels()}},
        color_{own_color},
        mailboxes_{std::move(mailboxes)},
        spares_{std::exchange(spares, {})} {}

 private:
  std::optional<Segment> on_requests() override {
    std::vector<int> ranks;
    for (int rank = 0; rank < call().size; ++rank) {
      if (asked(rank).first != no_color) ranks.push_back(rank);
    }
    std::ranges::sort(ranks, {}, [&](int rank) {
      return std::tuple{asked(rank).first, asked(rank).second, rank};
    });
    const auto own =
        std::ranges::equal_range(ranks, color_, {}, [&](int rank) { return asked(rank).first; });
    Segment segment;
    if (!own.empty()) {
      std::vector<job::Group::Member> members;
      members.reserve(own.size());
      for (const int rank : own)
        members.push_back({communicator().group()[rank].job_rank, asked(rank).mailboxes});
      const std::vector<int>& cluster =
          group_.emplace(communicator().job(), std::move(members)).cluster();
      if (cluster.size() > 1)
        segment = {own[cluster.front()],
                   collective::Ring::segment_size(static_cast<int>(cluster.size()))};
    }
    std::optional<std::uint64_t> spare;
    const bool needs_segments = !find_spares(std::move(ranks), spare);
    auto ring = spare && !needs_segments ? spares_.take(*spare) : nullptr;
    communicator().resources()->spare_rings.keep(std::move(spares_));
    if (needs_segments) return segment;
    finish(std::move(ring));
    return std::nullopt;
  }

  // True if every new cluster that needs a ring has a spare one. `ranks` are in their new order.
  // `own` gets the state of the ring for this rank's cluster.
  bool find_spares(std::vector<int> ranks, std::optional<std::uint64_t>& own) const {
    const auto cluster_of = [&](int rank) {
      return std::pair{
          asked(rank).first,
          communicator().job().peer_info(communicator().group()[rank].job_rank).cluster};
    };
    std::ranges::stable_sort(ranks, {}, cluster_of);
    for (std::span rest{ranks}; !rest.empty();) {
      const auto cluster = std::ranges::equal_range(rest, cluster_of(rest.front()), {}, cluster_of);
      rest = rest.subspan(cluster.size());
      if (cluster.size() == 1) continue;
      const auto have_all = [&](collective::Ring::Label wanted) {
        wanted = {wanted.state, 0, static_cast<int>(cluster.size())};
        return std::ranges::all_of(cluster, [&](int rank) {
          const bool has_it = std::ranges::count(asked(rank).spare_rings, wanted) != 0;
          ++wanted.rank;
          return has_it;
        });
      };
      const auto& labels = asked(cluster.front()).spare_rings;
      const auto* const found = std::ranges::find_if(labels, have_all);
      if (found == labels.end()) return false;
      if (std::ranges::count(cluster, communicator().group().rank()) != 0) own = found->state;
    }
    return true;
  }

  void on_shared(SharedSegment segment, const error_code& error) override {
    if (group_ && error) {
      log(LogLevel::warn, "a new communicator does without shared memory: ", error.message());
      group_->dissolve_clusters();
    }
    finish(group_ ? ring_in(std::move(segment), *group_) : nullptr);
  }

  void finish(std::unique_ptr<collective::Ring> ring) {
    if (auto group = std::move(group_)) {
      result<Communicator>() = CommunicatorState::create(
          communicator().resources(), std::move(*group), std::move(mailboxes_), std::move(ring));
    }
    complete({});
  }

  std::int64_t color_;
  std::unique_ptr<Mailboxes> mailboxes_;
  /// Held until the ranks have chosen, so that no other split takes one meanwhile.
  collective::SpareRings spares_;
  std::optional<job::Group> group_;
};

std::int64_t color_of(const detail::SplitDescriptor& descriptor, const job::Job& job) {
  if (descriptor.what == detail::Collective::split_shared) return job.peer_info(job.rank()).node;
  if (!descriptor.device) {
    return descriptor.what == detail::Collective::split_by_device ? no_color : descriptor.color;
  }
  // A CRC, because all ranks must get the same color, and std::hash may differ between builds.
  const std::string uuid = descriptor.device->uuid();
  boost::crc_optimal<63, 0x42f0'e1eb'a9ea'3693> digest;
  digest.process_bytes(uuid.data(), uuid.size());
  return static_cast<std::int64_t>(digest.checksum());
}

}  // namespace
}  // namespace halyard::communicator

namespace halyard::detail {

void submit(SplitDescriptor& descriptor, Request& request) {
  communicator::CommunicatorState& parent = communicator::communicator_of(*descriptor.target);
  const job::Job& job = parent.job();
  if (descriptor.color < no_color) {
    throw system_error{Error::bad_argument, concat("the color ", descriptor.color, " is negative")};
  }
  const std::int64_t color = communicator::color_of(descriptor, job);
  parent.collectives().add(
      *new communicator::Split{parent, descriptor, request, color,
                               std::make_unique<communicator::Mailboxes>(job.engine().matcher()),
                               parent.resources()->spare_rings});
}

std::string describe(const SplitDescriptor& descriptor) {
  return collective::name_of(descriptor.what);
}

HALYARD_INSTANTIATE_POLLED(SplitDescriptor);

}  // namespace halyard::detail
