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
        std::int64_t own_color, std::unique_ptr<Mailboxes> mailboxes)
      : SegmentCollective{parent,
                          request,
                          descriptor.options.timeout,
                          descriptor.what,
                          {own_color, descriptor.key, mailboxes->ids()}},
        color_{own_color},
        mailboxes_{std::move(mailboxes)} {}

 private:
  std::optional<Segment> on_requests(const std::vector<AllocationRequest>& requests) override {
    const auto asked = [&](int rank) { return requests[static_cast<std::size_t>(rank)]; };
    Segment segment;
    if (color_ != no_color) {
      std::vector<int> ranks;
      for (int rank = 0; rank < call().size; ++rank) {
        if (asked(rank).first == color_) ranks.push_back(rank);
      }
      std::ranges::stable_sort(ranks, {}, [&](int rank) { return asked(rank).second; });
      std::vector<job::Group::Member> members;
      members.reserve(ranks.size());
      for (const int rank : ranks) {
        members.push_back({communicator().group()[rank].job_rank, asked(rank).mailboxes});
      }
      const std::vector<int>& cluster =
          group_.emplace(communicator().job(), std::move(members)).cluster();
      if (cluster.size() > 1) {
        segment = {ranks[static_cast<std::size_t>(cluster.front())],
                   collective::Ring::segment_size(static_cast<int>(cluster.size()))};
      }
    }
    if (communicator().job().has_clusters()) return segment;
    on_shared({}, {});
    return std::nullopt;
  }

  void on_shared(SharedSegment segment, const error_code& error) override {
    if (!group_) return complete({});
    job::Group group = std::move(*group_);
    if (error) {
      log(LogLevel::warn, "a new communicator does without shared memory: ", error.message());
      group.dissolve_clusters();
    }
    result<Communicator>() =
        CommunicatorState::create(communicator().collectives().resources(), std::move(group),
                                  std::move(mailboxes_), std::move(segment));
    complete({});
  }

  std::int64_t color_;
  std::unique_ptr<Mailboxes> mailboxes_;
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
                               std::make_unique<communicator::Mailboxes>(job.engine().matcher())});
}

std::string describe(const SplitDescriptor& descriptor) {
  return collective::name_of(descriptor.what);
}

HALYARD_INSTANTIATE_POLLED(SplitDescriptor);

}  // namespace halyard::detail
